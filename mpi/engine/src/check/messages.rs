//! A PML around the real one. It sends a labelled copy of each message, and buffers none, so that a
//! program which relies on buffering comes to a deadlock that is reported.

use super::type_name;
use crate::Engine;
use crate::comm::Traffic;
use crate::diagnosis::Stack;
use abi_stable::prefix_type::PrefixTypeTrait;
use std::cell::UnsafeCell;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use tutti_abi::pml::{self, Envelope, Pml, Probed, ReceiveRequest, RequestId, SendRequest};
use tutti_abi::raw::{Buffer, Instance, Messenger, Request};
use tutti_abi::{Error, Host, Outcome, Sleep};
use tutti_core::Runtime;
use tutti_datatype::Datatype;

/// The type's signature, or zero for any, and its name.
pub const LABEL_BYTES: usize = 40;

struct Checker {
    real: Messenger,
    #[allow(clippy::vec_box, reason = "the real PML holds their addresses")]
    pending: Vec<Box<Copy>>,
}

struct Copy {
    request: UnsafeCell<Request>,
    bytes: Vec<u8>,
    original: Original,
    datatype: Option<Arc<Datatype>>,
    stack: Stack,
}

enum Original {
    Send(SendRequest),
    Receive(ReceiveRequest),
}

impl Original {
    fn id(&self) -> RequestId {
        match self {
            Self::Send(send) => send.id(),
            Self::Receive(receive) => receive.id(),
        }
    }
}

pub fn wrap(runtime: &'static Runtime) -> Messenger {
    let instance = Instance::new(Checker { real: *runtime.messenger(), pending: Vec::new() });
    runtime.spawn(poll_fn(move |_| {
        // SAFETY: it is never freed, and tasks are not polled from within it.
        unsafe { instance.get_mut::<Checker>() }.progress();
        Poll::Pending
    }));
    Messenger { table: pml::table::<Checker>().leak_into_prefix(), instance }
}

fn type_of(envelope: Envelope, buffer: &Buffer) -> Option<Arc<Datatype>> {
    Engine::with(|mpi| mpi.checks.type_of(buffer))
        .filter(|_| Traffic::is_the_programs(envelope.context))
}

impl Checker {
    /// `len` bytes of `bytes` are the message, or the room for it.
    fn keep(
        &mut self,
        original: Original,
        mut bytes: Vec<u8>,
        len: usize,
        flags: u32,
    ) -> *mut Request {
        let (envelope, buffer) = match &original {
            Original::Send(send) => (send.envelope(), *send.data().raw()),
            Original::Receive(receive) => (receive.envelope(), *receive.room().raw()),
        };
        let request =
            Request::new(envelope, Buffer::contiguous(bytes.as_mut_ptr(), len), flags).into();
        let (datatype, stack) = (type_of(envelope, &buffer), Stack::here());
        self.pending.push(Box::new(Copy { request, bytes, original, datatype, stack }));
        self.pending[self.pending.len() - 1].request.get()
    }

    fn keep_receive(&mut self, request: ReceiveRequest) -> *mut Request {
        let len = LABEL_BYTES + request.room().len();
        self.keep(Original::Receive(request), vec![0; len], len, 0)
    }
}

/// # Safety
/// For each call of the real PML: it is open, the lock is held, and a copy is kept until it is done.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Pml for Checker {
    fn open(_: Host) -> Result<Self, Error> {
        Err("it is made by the engine".into())
    }

    fn send(&mut self, request: SendRequest) {
        let (envelope, data, mut bytes) = (request.envelope(), request.data(), Vec::new());
        if let Some(datatype) = type_of(envelope, data.raw()) {
            bytes.extend(datatype.signature(data.len() as u64).unwrap_or(0).to_le_bytes());
            bytes.extend(type_name(&datatype).bytes());
        }
        bytes.resize(LABEL_BYTES, 0);
        data.append_to(&mut bytes);
        let waits = request.is_synchronous() || Traffic::is_the_programs(envelope.context);
        let (len, flags) = (bytes.len(), if waits { Request::SYNCHRONOUS } else { 0 });
        let copy = self.keep(Original::Send(request), bytes, len, flags);
        unsafe { self.real.send(copy) }
    }

    fn receive(&mut self, request: ReceiveRequest) {
        let copy = self.keep_receive(request);
        unsafe { self.real.receive(copy) }
    }

    fn probe(&mut self, wanted: Envelope, claim: bool) -> Result<Option<Probed>, Outcome> {
        let found = unsafe { self.real.probe(wanted, claim) }?;
        Ok(found.map(|probed| Probed { len: probed.len - LABEL_BYTES, ..probed }))
    }

    fn receive_claimed(&mut self, message: u64, request: ReceiveRequest) {
        let copy = self.keep_receive(request);
        unsafe { self.real.receive_claimed(message, copy) }
    }

    fn cancel(&mut self, request: RequestId) {
        self.pending
            .iter()
            .find(|copy| copy.original.id() == request)
            .inspect(|copy| unsafe { self.real.cancel(copy.request.get()) });
        self.progress();
    }

    fn progress(&mut self) -> bool {
        let is_done =
            |copy: &mut Box<Copy>| unsafe { (*copy.request.get()).outcome != Outcome::PENDING };
        self.pending.extract_if(.., is_done).map(|copy| copy.finish()).count() > 0
    }

    fn arm(&mut self) -> Sleep {
        Sleep::UNTIL_WOKEN
    }
}

impl Copy {
    fn finish(self) {
        let Self { request, bytes, original, datatype, stack } = self;
        let Request { envelope, outcome, message_len, .. } = request.into_inner();
        let report = |kind, text| Engine::with(|mpi| mpi.checks.report(mpi, kind, &stack, text));
        let was_freed =
            Engine::with(|mpi| mpi.checks.freed.borrow_mut().remove(&original.id().number()));
        let (label, data) = bytes.split_at(LABEL_BYTES);
        match original {
            Original::Send(send) => {
                if datatype.is_some() && !was_freed && send.data().to_vec() != data {
                    let tag = envelope.tag;
                    report(
                        "changed",
                        format!(
                            "the buffer of the send with tag {tag} was changed before the send was complete"
                        ),
                    );
                }
                send.complete(outcome)
            }
            Original::Receive(mut receive)
                if [Outcome::DONE, Outcome::TRUNCATED].contains(&outcome) =>
            {
                let len = message_len - LABEL_BYTES;
                let (signature, name) = label.split_first_chunk().expect("a label is longer");
                let theirs = u64::from_le_bytes(*signature);
                let differs = |it: &Arc<Datatype>| {
                    it.signature(len as u64).is_some_and(|ours| ours != theirs)
                };
                if let Some(ours) =
                    datatype.filter(|it| theirs != 0 && outcome == Outcome::DONE && differs(it))
                {
                    let (source, tag, ours) = (envelope.source, envelope.tag, type_name(&ours));
                    let theirs = String::from_utf8_lossy(name).replace('\0', "");
                    report(
                        "types",
                        format!(
                            "the types do not match: rank {source} sent {theirs} with tag {tag}, and it is received as {ours}"
                        ),
                    );
                }
                receive.room().write(&data[..len.min(data.len())]);
                receive.set_message(envelope, len);
                receive.finish()
            }
            Original::Receive(receive) => receive.complete(outcome),
        }
    }
}
