//! Connecting a link's rails, all at its first use.

use super::{Closing, Link};
use crate::fabric::Fabric;
use crate::rail::State;
use crate::wire::Hello;
use std::time::{Duration, Instant};
use tutti_abi::Error;
use tutti_abi::tracing::warn;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Hellos that go unanswered before that is taken amiss: half a minute's worth.
const PATIENCE: u32 = 64;

pub struct Calls {
    next: Instant,
    made: u32,
}

impl Link {
    /// Starts to connect, unless that has been done.
    #[cold]
    pub(super) fn call(&mut self, fabric: &mut Fabric) {
        self.prepare(fabric);
        self.call_again(fabric);
    }

    fn prepare(&mut self, fabric: &mut Fabric) {
        for rail in 0..self.rails.len() {
            if self.rails[rail].state == State::Idle {
                self.calls = Some(Calls { next: Instant::now(), made: 0 });
                if let Err(error) = self.rails[rail].prepare(fabric, self.peer, rail) {
                    self.fail_rail(fabric, rail, &error.to_string());
                }
            }
        }
    }

    pub(super) fn call_again(&mut self, fabric: &mut Fabric) {
        self.calls.take_if(|_| !self.rails.iter().any(|rail| rail.is_connecting()));
        let Some(calls) = self.calls.as_mut().filter(|calls| calls.next <= Instant::now()) else {
            return;
        };
        calls.next = Instant::now() + LONGEST_PAUSE.min(FIRST_PAUSE * (1 << calls.made.min(8)));
        calls.made += 1;
        let made = calls.made;
        // A peer answers only when it calls MPI, so silence alone proves nothing.
        let hopeless = made > PATIENCE && (self.main.is_some() || self.closing != Closing::No);
        if made == PATIENCE && self.main.is_none() && self.is_holding_back() {
            let peer = fabric.host.describe(self.peer);
            warn!(
                "{peer} has not answered for half a minute. Unless it is busy outside MPI, check \
                 btl_openib_if_include and btl_openib_gid_index"
            );
        }
        for rail in 0..self.rails.len() {
            if self.rails[rail].is_connecting() {
                let greeted = match hopeless {
                    true => Err("the peer does not answer".into()),
                    false => self.rails[rail].greet(fabric, rail, self.secret),
                };
                greeted.unwrap_or_else(|error| self.fail_rail(fabric, rail, &error.to_string()));
            }
        }
    }

    pub fn greeted(&mut self, fabric: &mut Fabric, hello: &Hello) {
        let rail = usize::from(hello.rail);
        let crossed =
            self.rails[rail].state == State::Calling && hello.state == State::Calling as u16;
        fabric.counters.crossed_connections.add((crossed && self.unconfirmed > 0).into());
        self.prepare(fabric);
        if let Err(error) = self.answer(fabric, rail, hello) {
            self.fail_rail(fabric, rail, &error.to_string());
        }
    }

    fn answer(&mut self, fabric: &mut Fabric, rail: usize, hello: &Hello) -> Result<(), Error> {
        match self.rails[rail].state {
            State::Failed => return Ok(()),
            State::Calling => self.rails[rail].connect(fabric, hello)?,
            _ => {}
        }
        if hello.state != State::Calling as u16 {
            self.peer_is_connected(fabric, rail);
        }
        if hello.state != State::Ready as u16 {
            self.rails[rail].greet(fabric, rail, self.secret)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn peer_is_connected(&mut self, fabric: &mut Fabric, rail: usize) {
        if self.rails[rail].state == State::Connected {
            self.rails[rail].state = State::Ready;
            fabric.counters.connections.add(1);
            if self.main.is_none() {
                self.main = Some(rail);
                // The peer is listening, so the other rails' time starts now.
                self.calls = Some(Calls { next: Instant::now() + FIRST_PAUSE, made: 0 });
            }
            if self.failed_rails() != 0 {
                self.update_ledger(fabric, rail);
            }
        }
    }
}
