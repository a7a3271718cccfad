//! Events: places in a stream.

use crate::{Error, Gpu, Op, Result};

impl Gpu {
    pub fn create_event(&mut self) -> Result<usize> {
        let (context, handle) = (self.context()?, self.next_number());
        self.events.insert(handle, (context, 0));
        Ok(handle)
    }

    pub fn destroy_event(&mut self, event: usize) -> Result<()> {
        self.events.remove(&event).map(drop).ok_or(Error::InvalidHandle)
    }

    fn recorded(&self, event: usize) -> Result<(usize, usize)> {
        self.events.get(&event).copied().ok_or(Error::InvalidHandle)
    }

    pub fn record(&mut self, event: usize, stream: usize) -> Result<()> {
        self.recorded(event)?;
        self.queue(stream, Op::Nothing)?;
        let place = (self.key_of(stream)?, self.next_number());
        self.events.insert(event, place);
        Ok(())
    }

    pub fn query_event(&mut self, event: usize) -> Result<()> {
        self.recorded(event).and_then(|(key, number)| self.query(key, number))
    }

    pub fn await_event(&mut self, event: usize) -> Result<()> {
        self.recorded(event).and_then(|(key, number)| self.advance(key, number))
    }

    pub fn queue_wait(&mut self, stream: usize, event: usize) -> Result<()> {
        self.recorded(event)
            .and_then(|(key, number)| self.queue(stream, Op::AwaitStream(key, number)))
    }
}
