//! Kernels: an interpreter for the few integer instructions of PTX that copies need. A module with any
//! other does not load. Threads run one after another, the last first.

use crate::{Error, Gpu, Op, Result, undefined};

/// The registers that a launch sets, which come first.
const SPECIAL: [&str; 6] = ["%tid.x", "%ntid.x", "%ctaid.x", "%ctaid.y", "%nctaid.x", "%nctaid.y"];

pub struct Launch {
    pub function: usize,
    /// Along x and y.
    pub blocks: [u32; 2],
    pub threads: u32,
    pub arguments: Vec<u64>,
}

pub(crate) struct Kernel {
    name: String,
    /// They follow the special registers.
    parameters: usize,
    /// What each register starts as. A constant is a register that nothing writes.
    registers: Vec<u64>,
    code: Vec<Instruction>,
}

#[derive(Clone, Copy)]
enum Verb {
    Move,
    Add,
    Multiply,
    MultiplyAdd,
    Divide,
    Remainder,
    IsAtLeast,
    /// Of so many bytes.
    Load(usize),
    Store(usize),
    /// To the instruction that its first operand's register has.
    Branch,
    Return,
}

struct Instruction {
    verb: Verb,
    guard: usize,
    /// An address takes two: a register and an offset.
    operands: [usize; 4],
    /// Of the result.
    mask: u64,
}

fn verb_of(opcode: &str) -> Option<(Verb, u64)> {
    let (name, kind) = opcode.rsplit_once('.').unwrap_or((opcode, "u64"));
    let bits: usize =
        kind.strip_prefix('u')?.parse().ok().filter(|it| [8, 16, 32, 64].contains(it))?;
    let verb = match name {
        "mov" | "ld.param" => Verb::Move,
        "add" => Verb::Add,
        "mul.lo" | "mul.wide" => Verb::Multiply,
        "mad.lo" | "mad.wide" => Verb::MultiplyAdd,
        "div" => Verb::Divide,
        "rem" => Verb::Remainder,
        "setp.ge" => Verb::IsAtLeast,
        "ld" => Verb::Load(bits / 8),
        "st" => Verb::Store(bits / 8),
        "bra" => Verb::Branch,
        "ret" => Verb::Return,
        _ => return None,
    };
    Some((verb, if name.ends_with("wide") { u64::MAX } else { u64::MAX >> (64 - bits) }))
}

/// `text` is what follows `.entry`.
fn parse(text: &str) -> Option<Kernel> {
    let ((name, parameters), body) =
        text.split_once(')').and_then(|(head, rest)| Some((head.split_once('(')?, rest)))?;
    let parameters =
        Vec::from_iter(parameters.split(',').filter_map(|it| it.split_whitespace().last()));
    let (mut names, mut statements, mut labels) =
        ([&SPECIAL[..], &parameters].concat(), Vec::new(), Vec::new());
    for mut statement in body.split_once('{')?.1.split_once('}')?.0.split(';').map(str::trim) {
        if let Some((label, rest)) = statement.split_once(':') {
            labels.push((label, statements.len() as u64));
            statement = rest;
        }
        let words =
            statement.split([' ', '\n', '\t', ',', '[', ']', '+']).filter(|it| !it.is_empty());
        match statement.strip_prefix(".reg") {
            Some(_) => names.extend(words.skip(2)),
            None if statement.is_empty() => {}
            None => statements.push((Vec::from_iter(words), statement.contains('+'))),
        }
    }
    let mut registers = vec![0; names.len()];
    let mut register = |word: &str| {
        names.iter().position(|it| *it == word).or_else(|| {
            let label = labels.iter().find(|it| it.0 == word).map(|it| it.1);
            registers.push(label.or(word.parse().ok())?);
            Some(registers.len() - 1)
        })
    };
    let mut code = Vec::new();
    for (mut words, has_offset) in statements {
        let guard = if words[0].starts_with('@') { &words.remove(0)[1..] } else { "1" };
        let (verb, mask) = verb_of(words.remove(0))?;
        if matches!(verb, Verb::Store(_)) && !has_offset {
            words.insert(1, "0");
        }
        words.resize(4, "0");
        let operands = words.iter().map(|word| register(word)).collect::<Option<Vec<_>>>()?;
        code.push(Instruction {
            verb,
            guard: register(guard)?,
            operands: operands.try_into().ok()?,
            mask,
        });
    }
    Some(Kernel { name: name.trim().into(), parameters: parameters.len(), registers, code })
}

impl Gpu {
    pub fn load_module(&mut self, text: &str) -> Result<usize> {
        let (context, handle) = (self.context()?, self.next_number());
        self.drain_context(context)?;
        // For a test that gives it to NVIDIA's assembler.
        if let Some(path) = std::env::var_os("GPU_MODEL_SAVE_PTX") {
            std::fs::write(path, text).map_err(|_| Error::InvalidValue)?;
        }
        let lines = Vec::from_iter(text.lines().map(|line| line.split("//").next().unwrap_or("")));
        let kernels: Option<Vec<_>> = lines.join("\n").split(".entry").skip(1).map(parse).collect();
        // A function's handle is its module's, plus its index.
        let kernels = kernels.filter(|it| (1..16).contains(&it.len())).ok_or(Error::InvalidPtx)?;
        self.modules.insert(handle, (context, kernels));
        Ok(handle)
    }

    pub fn function(&self, module: usize, name: &str) -> Result<usize> {
        let (_, kernels) = self.modules.get(&module).ok_or(Error::InvalidHandle)?;
        kernels
            .iter()
            .position(|it| it.name == name)
            .map(|index| module + index)
            .ok_or(Error::NotFound)
    }

    fn kernel(&self, function: usize) -> Option<(usize, &Kernel)> {
        let (module, (context, kernels)) = self.modules.range(..=function).next_back()?;
        Some((*context, kernels.get(function - module)?))
    }

    /// # Safety
    /// `arguments` leads to one of 64 bits for each of the kernel's parameters.
    pub unsafe fn launch(
        &mut self,
        stream: usize,
        mut launch: Launch,
        arguments: *const *const u64,
    ) -> Result<()> {
        let context = self.context()?;
        let (_, kernel) = self
            .kernel(launch.function)
            .filter(|it| it.0 == context)
            .ok_or(Error::InvalidHandle)?;
        let [across, down] = launch.blocks;
        let fits =
            across > 0 && (1..=65535).contains(&down) && (1..=1024).contains(&launch.threads);
        fits.then_some(()).ok_or(Error::InvalidValue)?;
        // SAFETY: the caller's promise.
        launch
            .arguments
            .extend((0..kernel.parameters).map(|index| unsafe { **arguments.add(index) }));
        self.queue(stream, Op::Launch(launch))
    }

    pub(crate) fn run_kernel(&self, launch: &Launch) {
        let (_, kernel) =
            self.kernel(launch.function).expect("a context is drained before it ends");
        let ([across, down], threads) = (launch.blocks.map(u64::from), u64::from(launch.threads));
        let (mut registers, mut recent) = (kernel.registers.clone(), Default::default());
        registers[SPECIAL.len()..][..kernel.parameters].copy_from_slice(&launch.arguments);
        for index in (0..across * down * threads).rev() {
            let (block, thread) = (index / threads, index % threads);
            registers[..SPECIAL.len()].copy_from_slice(&[
                thread,
                threads,
                block % across,
                block / across,
                across,
                down,
            ]);
            run_thread(&kernel.code, &mut registers, |address, len| {
                self.word_at(address as usize, len, &mut recent)
            });
        }
    }

    /// `recent` spares most words the search for their allocation.
    fn word_at(&self, address: usize, len: usize, recent: &mut Vec<crate::Allocation>) -> *mut u8 {
        let has_it =
            |it: &crate::Allocation| it.start <= address && address + len <= it.start + it.len;
        let found = recent.iter().find(|it| has_it(it)).copied();
        let found = found
            .or_else(|| self.allocation(address).filter(has_it).inspect(|&it| recent.push(it)));
        match found.filter(|_| address.is_multiple_of(len)) {
            Some(it) => it.view.wrapping_add(address - it.start),
            None => undefined(&format!(
                "a kernel uses {len} bytes at {address:#x}, which are pageable, freed or misaligned"
            )),
        }
    }
}

fn run_thread(
    code: &[Instruction],
    registers: &mut [u64],
    mut view: impl FnMut(u64, usize) -> *mut u8,
) {
    let mut next = 0;
    while let Some(&Instruction { verb, guard, operands, mask }) = code.get(next) {
        let [first, a, b, c] = operands.map(|operand| registers[operand]);
        next += 1;
        let result = match verb {
            _ if registers[guard] == 0 => continue,
            Verb::Move => a,
            Verb::Add => a.wrapping_add(b),
            Verb::Multiply => a.wrapping_mul(b),
            Verb::MultiplyAdd => a.wrapping_mul(b).wrapping_add(c),
            Verb::Divide => a / b,
            Verb::Remainder => a % b,
            Verb::IsAtLeast => (a >= b).into(),
            Verb::Load(len) => {
                let mut bytes = [0; 8];
                // SAFETY: `view` has checked it.
                unsafe { bytes.as_mut_ptr().copy_from(view(a + b, len), len) };
                u64::from_le_bytes(bytes)
            }
            Verb::Store(len) => {
                // SAFETY: as above.
                unsafe { view(first + a, len).copy_from(b.to_le_bytes().as_ptr(), len) };
                continue;
            }
            Verb::Branch => {
                next = first as usize;
                continue;
            }
            Verb::Return => return,
        };
        registers[operands[0]] = result & mask;
    }
}
