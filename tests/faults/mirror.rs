//! A PML that plays all other ranks: each sends what this one has last sent with that context and tag.
//! It prints the length of every message.

use std::collections::HashMap;
use tutti_abi::pml::{Envelope, Pml, Probed, ReceiveRequest, RequestId, SendRequest};
use tutti_abi::{Error, Host, Outcome, Sleep};

tutti_abi::export! {
    pml "mirror": Mirror, params Params,
    about "Answers each message with itself",
    priority "60",
}

tutti_abi::params! {
    struct Params {}
}

#[derive(Default)]
struct Mirror {
    sent: HashMap<(u32, i32), Vec<u8>>,
    posted: Vec<ReceiveRequest>,
}

impl Pml for Mirror {
    fn open(_: Host) -> Result<Self, Error> {
        Ok(Self::default())
    }

    fn send(&mut self, request: SendRequest) {
        let Envelope { context, tag, .. } = request.envelope();
        println!("sent {}", request.data().len());
        self.sent.insert((context, tag), request.data().to_vec());
        request.complete(Outcome::DONE);
    }

    fn receive(&mut self, request: ReceiveRequest) {
        self.posted.push(request);
    }

    fn probe(&mut self, _: Envelope, _: bool) -> Result<Option<Probed>, Outcome> {
        Ok(None)
    }

    fn receive_claimed(&mut self, _: u64, _: ReceiveRequest) {
        unreachable!("no probe finds a message")
    }

    fn cancel(&mut self, id: RequestId) {
        let cancelled = self.posted.extract_if(.., |request| request.id() == id);
        cancelled.for_each(|request| request.complete(Outcome::CANCELLED));
    }

    fn progress(&mut self) -> bool {
        let (before, sent) = (self.posted.len(), &self.sent);
        let answer = |it: &ReceiveRequest| sent.get(&(it.envelope().context, it.envelope().tag));
        for request in self.posted.extract_if(.., |request| answer(request).is_some()) {
            let (envelope, bytes) = (request.envelope(), answer(&request).expect("it was found"));
            request.finish_with(envelope, bytes);
        }
        self.posted.len() < before
    }

    fn arm(&mut self) -> Sleep {
        Sleep::NOT_NOW
    }
}
