//! Gives a route's tool the name that traffic has taught, and erases tools.

use super::tool::Tool;
use super::{Engine, Event, EventKind};
use crate::drift::{DataPlaces, ToolKey, Witness};

impl Engine {
    /// What a route that some counter named `key` is called now.
    pub(super) fn route_name(&self, key: &ToolKey, places: DataPlaces) -> (ToolKey, DataPlaces) {
        let has_lasted = self.tools.get(key).is_some_and(|tool| {
            let record = &tool.record;
            tool.monitor.has_lasted() || !record.decisions.is_empty() || !record.probes.is_empty()
        });
        if self.settings.names(key) {
            return (key.clone(), places);
        }
        let witness = Witness::Tool { places, has_lasted };
        (self.roster.routes()).name((&key.tool, &key.env), witness, &self.settings.secret)
    }

    /// Renames the routes whose words have proved to be the provider's, or to be data.
    pub fn rename_routes(&mut self) {
        // What the first pass learns may rename a tool that came earlier in it.
        for _ in 0..3 {
            let version = self.roster.routes().version;
            if self.routes_version.replace(version) == Some(version) {
                return;
            }
            let route = |(key, tool): (&ToolKey, &Tool)| Some((key.clone(), tool.record.route?));
            for (old, places) in Vec::from_iter(self.tools.iter().filter_map(route)) {
                let (new, places) = self.route_name(&old, places);
                if new != old {
                    self.rename(&old, &new, places);
                }
            }
        }
    }

    fn rename(&mut self, old: &ToolKey, new: &ToolKey, places: DataPlaces) {
        if self.is_away(old) || self.is_away(new) {
            self.want(old);
            self.want(new);
            self.routes_version = None;
            return;
        }
        let Some(mut tool) = self.remove(old) else {
            return;
        };
        if let Some(same) = self.tools.get_mut(new) {
            same.monitor.absorb(&tool.monitor);
            same.mark_unsaved();
            let at = tool.monitor.last_call().unwrap_or_default();
            self.events.extend(tool.record.incident.map(|open| {
                Event {
                    event: EventKind::Resolved,
                    sequence: open.latest.sequence + 1,
                    at: at.max(open.latest.at),
                    tool: new.tool.to_string(),
                    resolution: Some("its calls turned out to be part of this route".into()),
                    ..open.latest
                }
                .bounded()
            }));
            return;
        }
        (tool.key, tool.record.route) = (new.clone(), Some(places));
        if let Some(incident) = &mut tool.record.incident {
            incident.latest.tool = new.tool.to_string();
        }
        tool.monitor.configure(new, &self.settings);
        tool.mark_unsaved();
        self.roster.set_maps(new, tool.monitor.learned_maps());
        tool.presence = Default::default();
        self.load.note_use(&mut tool);
        self.tools.insert(new.clone(), tool);
    }

    /// Erases a tool without an event. Its next call starts it afresh.
    pub fn forget(&mut self, key: &ToolKey) {
        self.remove(key);
        self.events
            .retain(|event| (&*event.tool, &*event.env) != (&*key.tool, &*key.env));
        self.forgotten.push(key.clone());
    }

    /// The tools that a person had erased since this was last asked.
    pub fn take_forgotten(&mut self) -> Vec<ToolKey> {
        std::mem::take(&mut self.forgotten)
    }

    pub(super) fn remove(&mut self, key: &ToolKey) -> Option<Tool> {
        self.roster.remove(key);
        self.gone_records.push(key.clone());
        self.gone_histories.push(key.clone());
        self.tools.remove(key).inspect(|it| self.load.release(it))
    }
}
