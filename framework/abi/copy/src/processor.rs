//! Which processor this is. They differ in what each way to move data between cores costs.

use std::sync::LazyLock;

/// Words this far apart share no cache line. x86 fetches its lines of 64 bytes in pairs, and A64FX's
/// have 256.
pub const LINE_SPACING: usize = if cfg!(target_arch = "aarch64") { 256 } else { 128 };

/// A hypervisor traps the question, so it is asked once.
static THIS: LazyLock<Processor> = LazyLock::new(Processor::identify);

#[derive(Default)]
struct Processor {
    /// The first letters of the maker's name.
    maker: [u8; 4],
    family: u32,
}

impl Processor {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    #[allow(unused_unsafe, reason = "older compilers ask for it")]
    fn identify() -> Self {
        // SAFETY: every x86-64 has the instruction, and these two leaves.
        let [name, version] = [0, 1].map(|leaf| unsafe { std::arch::x86_64::__cpuid(leaf) });
        let family = (version.eax >> 8 & 0xf) + (version.eax >> 20 & 0xff);
        Self { maker: name.ebx.to_le_bytes(), family }
    }

    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    fn identify() -> Self {
        Self::default()
    }
}

/// Whether Intel made this processor.
pub fn is_intel() -> bool {
    THIS.maker == *b"Genu"
}

/// The bytes that a core must be receiving at once before it does better to write them past the caches,
/// which would not keep them until they are used. A `setting` of 0 leaves that to the processor: it is
/// [`usize::MAX`] where that has not been measured.
pub fn streaming_min(setting: usize) -> usize {
    match setting {
        // Half of a chiplet's cache.
        0 if is_zen5_or_later() => 16 << 20,
        0 => usize::MAX,
        bytes => bytes,
    }
}

pub(crate) fn is_amd() -> bool {
    THIS.maker == *b"Auth"
}

/// Whether this is an AMD processor of that generation or a later one.
pub fn is_zen5_or_later() -> bool {
    is_amd() && THIS.family >= 0x1a
}

#[cfg(all(test, target_arch = "x86_64", not(miri)))]
mod tests {
    #[test]
    fn the_kernel_names_the_same_processor() {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap();
        let field = |name| info.lines().find_map(|it| it.strip_prefix(name)?.split(": ").nth(1));
        assert_eq!(field("vendor_id").unwrap().as_bytes()[..4], super::THIS.maker);
        assert_eq!(field("cpu family").unwrap(), super::THIS.family.to_string());
    }
}
