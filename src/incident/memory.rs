//! Keeps the engine within its memory, by leaving the histories of idle tools to the store.
//!
//! A tool that is put away keeps its traffic figures, so lists and metrics show it as before.
//! Whoever owns the store wakes it before its calls are applied or its paths are looked at.

use super::Engine;
use super::tool::Tool;
use crate::drift::{DamagedError, Delta, ToolKey};

#[derive(Default)]
pub(crate) struct Presence {
    pub is_away: bool,
    /// Something is due that needs its history.
    pub is_wanted: bool,
    /// In bytes, as it was last weighed.
    size: usize,
    /// The engine's count of uses when it was last used.
    used: u64,
}

#[derive(Default)]
pub(super) struct Load {
    size: usize,
    uses: u64,
}

impl Load {
    pub(super) fn note_use(&mut self, tool: &mut Tool) {
        self.uses += 1;
        tool.presence.used = self.uses;
        self.weigh(tool);
    }

    fn weigh(&mut self, tool: &mut Tool) {
        self.release(tool);
        tool.presence.size = 2 * size_of::<Tool>() + tool.monitor.size();
        self.size += tool.presence.size;
    }

    pub(super) fn release(&mut self, tool: &Tool) {
        self.size -= tool.presence.size;
    }
}

impl Tool {
    /// Whether people or probes may need its history at any moment.
    fn must_stay(&self) -> bool {
        let record = &self.record;
        record.incident.is_some() || !record.probes.is_empty() || !record.decisions.is_empty()
    }
}

impl Engine {
    /// Puts saved tools away, the idlest first, and says whether the rest fit in `limit` bytes.
    /// While they cannot, new tools are refused.
    pub fn make_room(&mut self, limit: usize) -> bool {
        let mut can_free_more = false;
        if self.load.size > limit {
            let can_go = |tool: &&mut Tool| !tool.presence.is_away && !tool.must_stay();
            let mut tools = Vec::from_iter(self.tools.values_mut().filter(can_go));
            tools.sort_by_key(|tool| tool.presence.used);
            for tool in tools {
                can_free_more |= tool.unsaved.history;
                if !tool.unsaved.history && self.load.size > limit - limit / 8 {
                    tool.monitor.put_away();
                    tool.presence.is_away = true;
                    self.load.weigh(tool);
                }
            }
        }
        let fits = self.load.size <= limit;
        self.roster.set_full(!fits && !can_free_more);
        fits
    }

    pub fn is_away(&self, key: &ToolKey) -> bool {
        self.tools.get(key).is_some_and(|it| it.presence.is_away)
    }

    /// Has the tool woken if it is away, and keeps it from being the next to go.
    pub fn want(&mut self, key: &ToolKey) {
        if let Some(tool) = self.tools.get_mut(key) {
            tool.presence.is_wanted = tool.presence.is_away;
            self.load.note_use(tool);
        }
    }

    /// The tools that are away, and for which something is due.
    pub fn wanted(&self) -> Vec<ToolKey> {
        let is_due = |it: &Tool| it.presence.is_away && (it.presence.is_wanted || it.must_stay());
        let due = self.tools.iter().filter(|(_, tool)| is_due(tool));
        due.map(|(key, _)| key.clone()).collect()
    }

    /// The tools that must be woken before `delta` is applied.
    pub fn needed_for(&self, delta: &Delta) -> Vec<ToolKey> {
        let names = delta.tools().flat_map(|(key, parts)| {
            let route = parts.last().and_then(|part| part.route(key));
            let learned = route.map(|places| self.route_name(key, places).0);
            learned.into_iter().chain([key.clone()])
        });
        names.filter(|key| self.is_away(key)).collect()
    }

    /// Gives a tool that was put away its stored history.
    pub fn wake(&mut self, key: &ToolKey, history: Option<&[u8]>) -> Result<(), DamagedError> {
        let Some(tool) = self.tools.get_mut(key).filter(|it| it.presence.is_away) else {
            return Ok(());
        };
        tool.monitor.wake(history)?;
        (tool.presence.is_away, tool.presence.is_wanted) = (false, false);
        if tool.monitor.configure(key, &self.settings) {
            tool.mark_unsaved();
        }
        self.load.note_use(tool);
        Ok(())
    }
}
