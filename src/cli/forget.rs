//! `forget`: erases tools from a running daemon.

use super::client::Remote;
use super::output::{self, BOLD, count, paint, say};
use super::{Exit, Outcome};
use crate::api::forget::{Forget, Forgotten};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A tool's name, or a pattern with `*`
    tool: String,
    /// [default: every environment]
    #[arg(long)]
    env: Option<String>,
    /// Say what would be erased, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(args: Args) -> Outcome {
    super::block_on(async {
        let (env, dry_run) = (args.env, args.dry_run);
        let route = ["v1", "tools", &args.tool, "forget"];
        let tools: Vec<Forgotten> = args.remote.post(&route, &Forget { env, dry_run }).await?;
        if args.json {
            output::json(&tools)?;
            return Ok(Exit::Fine);
        }
        let verb = if dry_run { "Would erase" } else { "Erased" };
        let number = count(tools.len(), "tool");
        say(paint(BOLD, format_args!("{verb} {number}:")))?;
        for it in tools {
            let open = it.incident.map_or(String::new(), |id| {
                format!(", with its open incident {id}: close that in your pager by hand")
            });
            say(format_args!("  • {} ({}){open}", it.tool, it.env))?;
        }
        Ok(Exit::Fine)
    })
}
