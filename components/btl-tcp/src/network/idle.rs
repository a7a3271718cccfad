//! Closing connections that are idle, so that a rank holds sockets only for its present peers.
//!
//! Each end says [`Frame::Retire`] last, and shuts its side once it has also heard that. An end dials
//! again only when it has read the end of the stream, so the peer has then read all that went before, and
//! messages keep their order. What is sent meanwhile waits, as it does for a first connection.

use super::Network;
use crate::connection::Heard;
use crate::frame::Frame;

impl Network {
    /// No launcher tells of the death of another job's process, so its connection stays.
    pub(super) fn retire_idle_connections(&mut self) {
        let (ranks, mut idle) = (self.host.surroundings().ranks, Vec::new());
        let open = self.connections.iter().filter(|(_, it)| !it.said_retire).count();
        for (key, it) in &mut self.connections {
            let is_quiet =
                !std::mem::take(&mut it.is_used) && !it.needs_flush() && it.stream.is_some();
            let is_usual = it.heard == Heard::Traffic
                && !it.said_pause
                && !it.said_goodbye
                && it.peer.0 < ranks;
            idle.extend(
                (is_quiet && is_usual && self.endpoints[&it.peer].main == Some(key)).then_some(key),
            );
        }
        idle.truncate(open.saturating_sub(self.params.kept_connections));
        idle.into_iter().for_each(|key| self.retire(key));
    }

    fn retire(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        let endpoint = self.endpoints.entry(connection.peer).or_default();
        if !connection.said_goodbye && !std::mem::replace(&mut connection.said_retire, true) {
            (endpoint.main, endpoint.retiring, endpoint.has_retired) = (None, Some(key), true);
            connection.outgoing.push(Frame::Retire, [].as_slice().into());
        }
        if let Err(error) = connection.flush(&mut self.puts) {
            return self.write_failed(key, &error);
        }
        self.list_if_unwritten(key);
    }

    pub(super) fn hear_of_retirement(&mut self, key: usize) {
        self.connector.expect_again(self.connections[key].peer);
        self.pace.ask_everyone_next();
        self.retire(key);
    }

    /// The peer has shut its side.
    pub(super) fn end_retirement(&mut self, key: usize) {
        if self.connections[key].said_goodbye || self.connections[key].needs_flush() {
            // It shuts only once it has heard all, so it has gone.
            return self.hang_up(key);
        }
        let peer = self.remove(key);
        self.counters.retired.add(1);
        let endpoint = self.endpoints.entry(peer).or_default();
        endpoint.retiring.take_if(|retiring| *retiring == key);
        // The peer may have dialled first.
        let is_waiting = endpoint.retiring.is_none()
            && endpoint.main.is_some_and(|it| self.connections[it].stream.is_none());
        if let Some((card, paths)) =
            endpoint.known.as_ref().filter(|_| is_waiting && !self.connector.is_connected(peer))
        {
            self.connector.seek(peer, card.clone(), paths);
        }
    }
}
