//! A port's datagram queue pair, through which rails are connected.

use crate::memory::{Buffer, Devices};
use crate::open_port::Id;
use crate::wire::{self, Hello};
use std::rc::Rc;
use tutti_verbs::{
    Access, Completion, CompletionQueue, Operation, Path, Port, QueuePair, Result, Shape,
};

const SENDS: usize = 32;
const RECEIVES: usize = 96;
pub const COMPLETIONS: usize = SENDS + RECEIVES;
const ROUTING_HEADER: usize = 40;
const DATAGRAM: usize = ROUTING_HEADER + size_of::<Hello>();

pub struct Connector {
    pub pair: QueuePair,
    /// Those for receiving, then those for sending.
    buffers: Vec<Buffer>,
    sent: usize,
    port: usize,
}

impl Connector {
    pub fn new(
        port: &Port,
        index: usize,
        completions: &Rc<CompletionQueue>,
        devices: &Devices,
    ) -> Result<Self> {
        let buffers = Buffer::batch(devices, COMPLETIONS, DATAGRAM, Access::Local)?;
        let shape = Shape { sends: SENDS, receives: RECEIVES, inline_bytes: 0 };
        let pair = QueuePair::datagram(port, completions, shape)?;
        let connector = Self { pair, buffers, sent: 0, port: index };
        (0..RECEIVES).try_for_each(|slot| connector.listen(slot))?;
        Ok(connector)
    }

    /// With no room it is dropped, as the network might have done.
    pub fn send(&mut self, path: &Path, queue_pair: u32, hello: Hello) -> Result<()> {
        if self.pair.has_room() {
            let slot = RECEIVES + self.sent % SENDS;
            wire::write(self.buffers[slot].bytes_mut(), hello);
            let span = self.buffers[slot].span(self.port, 0..size_of::<Hello>());
            let operation = Operation::SendTo { path, queue_pair };
            // SAFETY: sends end in order, so the buffer is not used again before this one has.
            unsafe { self.pair.post(Id::Connector(slot).into(), operation, span, true) }?;
            self.sent += 1;
        }
        Ok(())
    }

    pub fn completed(&mut self, slot: usize, completion: &Completion) -> Option<Hello> {
        if slot >= RECEIVES {
            self.pair.retire();
        }
        if slot >= RECEIVES || !completion.succeeded() {
            return None;
        }
        let hello = wire::read(self.buffers[slot].bytes(ROUTING_HEADER..DATAGRAM));
        // A connector that has broken leaves its rails unanswered, which their callers report.
        let _ = self.listen(slot);
        (completion.bytes() == DATAGRAM).then_some(hello)
    }

    fn listen(&self, slot: usize) -> Result<()> {
        // SAFETY: the buffer is read only after its completion, and is dropped after the pair.
        unsafe {
            self.pair.post_receive(Id::Connector(slot).into(), self.buffers[slot].whole(self.port))
        }
    }
}
