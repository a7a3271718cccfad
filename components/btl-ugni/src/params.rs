tutti_abi::params! {
    pub struct Params {
        /// The uGNI library to load. `PREFIX/lib/tutti/models/libugni.so` is a software model, for
        /// trying the component on one host with no Cray.
        library: Text = "libugni.so.0", level "3";

        /// Fragments that each of the two lists, for short messages and for transfers, starts with.
        free_list_num: Count = "8", min "1", at_most "free_list_max";
        /// Most fragments in each list, or -1 for no limit. Sends wait while all are in use.
        free_list_max: Int = "16384", min "-1";
        /// Fragments added when a list is empty.
        free_list_inc: Count = "64", min "1";

        /// Registered buffers that each of the two lists for eager gets starts with.
        eager_num: Count = "16", min "1", at_most "eager_max";
        /// Most buffers in each of those lists, or -1 for no limit.
        eager_max: Int = "128", min "-1";
        /// Buffers added, as one registration, when such a list is empty.
        eager_inc: Count = "16", min "1";

        /// Longest message, with its 20 bytes of headers, that is sent before its receive is posted.
        /// What exceeds smsg_limit is fetched by the receiver from an eager buffer.
        eager_limit: Bytes = "8k", min "148", max "4m", agreed_by "job";

        /// Longest transfer made by FMA; longer ones go to the block transfer engine. FMA starts
        /// sooner but keeps the processor busy. -1 means 1k.
        fma_limit: Int = "1k", min "-1", max "64k";
        /// Longest transfer that the receiver gets. Longer ones are put by the sender.
        get_limit: Bytes = "1m";

        /// Longest message, with its 20 bytes of headers, that goes through a mailbox: at least 64.
        /// A mailbox takes smsg_max_credits times this. 0 picks from 8k down to 256 by job size.
        smsg_limit: Bytes = "0", max "16k", agreed_by "job";
        /// Messages that a mailbox holds until its owner reads them.
        smsg_max_credits: Count = "32", min "1", max "65535", agreed_by "job";
        /// How often the library sends a lost message again before it gives up.
        smsg_max_retries: Count = "16", max "65535";
        /// Attempts at a put or get before the peer is reported as failed.
        rdma_max_retries: Count = "16", min "1";

        /// Most registrations, beyond which long messages are copied instead. Mailboxes and eager
        /// buffers count, but are never refused. 0 is this rank's share of the job's; -1, no limit.
        max_mem_reg: Int = "0", min "-1";

        /// Entries in each of the two local completion queues, and so the most work in flight.
        local_cq_size: Count = "8192", min "1", max "1g";
        /// Entries in the queue that announces messages. After an overrun every mailbox is read.
        remote_cq_size: Count = "40000", min "1", max "1g";
    }
}

impl Params {
    /// `smsg_limit`, with 0 worked out.
    pub fn smsg_bytes(&self, ranks: u32) -> usize {
        match (self.smsg_limit, ranks) {
            (0, ..=512) => 8192,
            (0, ..=1024) => 2048,
            (0, ..=8192) => 1024,
            (0, ..=16384) => 512,
            (0, _) => 256,
            (given, _) => given,
        }
    }

    pub fn fragments(&self) -> tutti_support::Growth {
        tutti_support::Growth {
            first: self.free_list_num,
            step: self.free_list_inc,
            most: self.free_list_max as usize,
        }
    }

    pub fn eager_buffers(&self) -> tutti_support::Growth {
        tutti_support::Growth {
            first: self.eager_num,
            step: self.eager_inc,
            most: self.eager_max as usize,
        }
    }
}
