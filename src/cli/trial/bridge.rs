//! `shapewatch trial mcp`: a stdio MCP server that passes each message to a running case.

use anyhow::{Result, anyhow};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;

use crate::wire::{mcp, net};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address that `trial run` gave your agent
    #[arg(env = "SHAPEWATCH_MCP_URL")]
    url: url::Url,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let client = net::client().no_proxy().build()?;
    let (mut lines, mut output) = (mcp::lines(tokio::io::stdin()), tokio::io::stdout());
    while let Some(line) = lines.next().await {
        let sent = client.post(args.url.clone()).body(line?).send().await;
        let response =
            sent.map_err(|error| anyhow!("the case has ended: {}", net::describe(error)))?;
        let reply = net::body(response, mcp::MAX_MESSAGE).await?;
        if !reply.is_empty() {
            output.write_all(&[&reply[..], b"\n"].concat()).await?;
            output.flush().await?;
        }
    }
    Ok(())
}
