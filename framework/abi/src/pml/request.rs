//! Owned tokens for requests: completing one uses it up.

use crate::raw::{Envelope, Request};
use crate::{Outcome, Source, Target};
use std::ptr::{NonNull, read_volatile};

/// A send that is not yet complete.
#[derive(Debug)]
#[must_use = "the program waits until the request is completed"]
pub struct SendRequest(pub(super) NonNull<Request>);

/// A receive that is not yet complete.
#[derive(Debug)]
#[must_use = "the program waits until the request is completed"]
pub struct ReceiveRequest(pub(super) NonNull<Request>);

/// Names a pending request that is to be cancelled.
#[derive(Clone, Copy, Debug)]
pub struct RequestId {
    address: usize,
    /// The request's own, which helps to find it.
    pub envelope: Envelope,
    /// What the PML left in [`Request::private`].
    pub private: [usize; 2],
}

impl RequestId {
    /// No other pending request has the same.
    pub fn number(self) -> usize {
        self.address
    }
}

impl PartialEq for RequestId {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl Eq for RequestId {}

impl RequestId {
    #[inline]
    pub(super) fn of(request: &Request) -> Self {
        Self {
            address: std::ptr::from_ref(request).addr(),
            envelope: request.envelope,
            private: request.private,
        }
    }
}

macro_rules! shared_methods {
    ($token:ty) => {
        impl $token {
            /// Gives the token up, for a library that calls back with a pointer.
            #[inline(always)]
            pub fn into_raw(self) -> NonNull<Request> {
                self.0
            }

            /// Undoes [`Self::into_raw`], or makes a token to test a PML's logic without a job.
            ///
            /// # Safety
            /// The request and its buffer stay valid and untouched until the token is completed.
            pub unsafe fn from_raw(request: NonNull<Request>) -> Self {
                Self(request)
            }

            #[inline(always)]
            fn raw(&self) -> &Request {
                // SAFETY: the owner leaves a request alone until this token completes it.
                unsafe { self.0.as_ref() }
            }

            /// What the request is matched by.
            #[inline(always)]
            pub fn envelope(&self) -> Envelope {
                let Envelope { peer, context, source, tag } = &self.raw().envelope;
                // Field by field, as its owner has just written them. A wider load would wait until
                // all earlier stores have landed, such as those of a send to another core.
                // SAFETY: they are references.
                unsafe {
                    let (peer, context) = (read_volatile(peer), read_volatile(context));
                    Envelope {
                        peer,
                        context,
                        source: read_volatile(source),
                        tag: read_volatile(tag),
                    }
                }
            }

            /// Equal to what `cancel` is given for this request.
            #[inline]
            pub fn id(&self) -> RequestId {
                RequestId::of(self.raw())
            }

            /// Whether the program is blocked on it: on it alone, if it is a receive.
            #[inline(always)]
            pub fn is_awaited(&self) -> bool {
                self.raw().flags & Request::AWAITED != 0
            }

            /// Hands the request back to its owner.
            #[inline(always)]
            pub fn complete(self, outcome: Outcome) {
                // SAFETY: this token is the only way to the request, and is used up.
                unsafe { (*self.0.as_ptr()).outcome = outcome }
            }
        }
    };
}
shared_methods!(SendRequest);
shared_methods!(ReceiveRequest);

impl SendRequest {
    /// The bytes to send.
    #[inline(always)]
    pub fn data(&self) -> Source<'_> {
        // SAFETY: the buffer is valid until the request is completed.
        unsafe { Source::from_raw(self.raw().buffer) }
    }

    /// The PML's number for the message, or zero if it has given none.
    pub fn receipt(&self) -> usize {
        self.raw().private[0]
    }

    /// Numbers the message, so that it can be recalled once the send is done.
    #[inline(always)]
    pub fn set_receipt(&mut self, receipt: usize) {
        // SAFETY: this token is the only way to the request.
        unsafe { self.0.as_mut() }.private[0] = receipt;
    }

    /// Leaves a word in the last of [`RequestId::private`], such as where the PML keeps the request.
    #[inline(always)]
    pub fn set_hint(&mut self, hint: usize) {
        // SAFETY: this token is the only way to the request.
        unsafe { self.0.as_mut() }.private[1] = hint;
    }

    /// Whether it may be completed only once a receive has matched it.
    #[inline(always)]
    pub fn is_synchronous(&self) -> bool {
        self.raw().flags & Request::SYNCHRONOUS != 0
    }

    /// Whether the call that waits for it also receives.
    #[inline(always)]
    pub fn is_exchanging(&self) -> bool {
        self.raw().flags & Request::EXCHANGING != 0
    }
}

impl ReceiveRequest {
    /// The room for the message.
    #[inline(always)]
    pub fn room(&self) -> Target<'_> {
        // SAFETY: the buffer is valid until the request is completed.
        unsafe { Target::from_raw(self.raw().buffer) }
    }

    /// Records which message has matched, and its whole length.
    #[inline(always)]
    pub fn set_message(&mut self, envelope: Envelope, len: usize) {
        // SAFETY: this token is the only way to the request.
        let request = unsafe { self.0.as_mut() };
        request.envelope = envelope;
        request.message_len = len;
    }

    /// Completes a receive that has its message, as truncated if that did not fit.
    #[inline(always)]
    pub fn finish(self) {
        let fits = self.raw().message_len <= self.raw().buffer.len;
        self.complete(if fits { Outcome::DONE } else { Outcome::TRUNCATED })
    }

    /// Completes the receive with a message that is at hand whole.
    #[inline(always)]
    pub fn finish_with(mut self, envelope: Envelope, message: &[u8]) {
        let room = self.room();
        room.write(&message[..message.len().min(room.len())]);
        self.set_message(envelope, message.len());
        self.finish()
    }
}
