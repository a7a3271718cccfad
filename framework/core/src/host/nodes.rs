//! Which memory node the pages of a segment come from.

use std::ffi::c_ulong;
use std::sync::LazyLock;
use tutti_abi::raw::Mapping;

pub fn has_several_nodes() -> bool {
    static HAS_SEVERAL: LazyLock<bool> = LazyLock::new(|| {
        let nodes = std::fs::read("/sys/devices/system/node/online").unwrap_or_default();
        nodes.iter().any(|letter| b"-,".contains(letter))
    });
    *HAS_SEVERAL
}

/// Holds for all who map the segment, and outlasts it until it is set to `None`. A node that is full or
/// forbidden is passed over, and a sandbox may refuse the call: the pages then lie anywhere.
pub fn prefer_node(mapping: Mapping, node: Option<u32>) {
    let (mut mask, bits) = ([0 as c_ulong; 16], c_ulong::BITS);
    if let Some((word, node)) = node.and_then(|it| Some((mask.get_mut((it / bits) as usize)?, it)))
    {
        *word = 1 << (node % bits);
    }
    let mode = if node.is_some() { libc::MPOL_PREFERRED } else { libc::MPOL_DEFAULT };
    // SAFETY: the mask has that many bits, and no byte of any mapping changes.
    unsafe {
        let most = mask.len() * bits as usize;
        libc::syscall(libc::SYS_mbind, mapping.base, mapping.len, mode, mask.as_ptr(), most, 0);
    }
}
