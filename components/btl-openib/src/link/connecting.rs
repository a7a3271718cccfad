//! Connecting a link's rails, all at its first use.

use super::Endpoint;
use crate::fabric::Fabric;
use crate::rail::State;
use crate::wire::Hello;
use std::time::{Duration, Instant};
use tutti_abi::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Calls {
    next: Instant,
    made: u32,
    /// The sum of the pauses so far. Time that this rank spent away proves nothing of the peer.
    waited: Duration,
}

impl Calls {
    fn starting_in(pause: Duration) -> Option<Self> {
        Some(Self { next: Instant::now() + pause, made: 0, waited: Duration::ZERO })
    }
}

impl Endpoint {
    /// Whether some rails have stayed silent for long while another is ready.
    pub(super) fn has_lagging_rails(&self) -> bool {
        self.main.is_some()
            && self.calls.as_ref().is_some_and(|calls| calls.waited > 3 * LONGEST_PAUSE)
    }

    /// Starts to connect, unless that has been done.
    #[cold]
    pub(super) fn call(&mut self, fabric: &mut Fabric) {
        self.prepare(fabric);
        self.call_again(fabric);
    }

    fn prepare(&mut self, fabric: &mut Fabric) {
        for rail in 0..self.rails.len() {
            if self.rails[rail].state == State::Idle {
                self.calls = Calls::starting_in(Duration::ZERO);
                if let Err(error) =
                    self.rails[rail].prepare(fabric, self.peer, rail, self.queues.clone())
                {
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
        let (pause, patience) =
            (FIRST_PAUSE * (1 << calls.made.min(8)), fabric.params.connect_timeout);
        let hopeless = calls.waited >= patience;
        calls.next = Instant::now() + pause.min(LONGEST_PAUSE);
        calls.waited += pause.min(LONGEST_PAUSE);
        calls.made += 1;
        for rail in 0..self.rails.len() {
            if self.rails[rail].is_connecting() {
                let greeted = match hopeless {
                    true => Err(format!(
                        "the peer has not answered for {patience:?}. Check the cable, \
                         btl_openib_if_include and btl_openib_gid_index, or raise \
                         btl_openib_connect_timeout"
                    )
                    .into()),
                    false => self.rails[rail].greet(fabric, rail, self.stamp),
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
            self.rails[rail].greet(fabric, rail, self.stamp)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn peer_is_connected(&mut self, fabric: &mut Fabric, rail: usize) {
        if self.rails[rail].state == State::Connected {
            self.rails[rail].state = State::Ready;
            fabric.counters.connections.add(1);
            fabric.counters.queue_pairs.add(self.queues.len());
            if self.main.is_none() {
                // The peer is listening, so the other rails' time starts now.
                self.calls = Calls::starting_in(FIRST_PAUSE);
            }
            let is_near = |rail: usize| fabric.open_ports[self.rails[rail].port].is_near;
            // A ring's stream must keep to one rail.
            if self
                .main
                .is_none_or(|main| is_near(rail) && !is_near(main) && self.ring_out.is_none())
            {
                self.main = Some(rail);
            }
            if self.failed_rails() != 0 {
                self.update_credit_table(fabric, rail);
            }
        }
    }
}
