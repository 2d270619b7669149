//! The intermediate form as text. An operation reads `results = name sources`.

use std::fmt::{self, Display, Formatter};

use offlane_arch::{MatrixOp, Rounding, Sel};

use super::function::{Block, Function};
use super::operation::{Access, Action, Condition, CrossLane, Lanewise, Operation, Scalar};
use super::value::{Reg, Value};

impl Display for Function {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.blocks.iter().try_for_each(|block| block.fmt(out))
    }
}

impl Display for Block {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "block {:#x}:", self.address)?;
        let mut statements = self.statements.iter().peekable();
        for (address, instruction) in &self.instructions {
            writeln!(out, "  ; {instruction}")?;
            while let Some(statement) = statements.next_if(|it| it.address == *address) {
                writeln!(out, "  {}", statement.operation)?;
            }
        }
        statements.try_for_each(|statement| writeln!(out, "  {}", statement.operation))?;
        self.successor.iter().try_for_each(|next| writeln!(out, "  falls into {next:#x}"))
    }
}

impl Display for Operation {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let list = |values: &[Value]| {
            let present = values.iter().filter(|&&value| value != Value::None);
            present.map(Value::to_string).collect::<Vec<_>>().join(", ")
        };
        let (results, sources) = (list(&self.results()), list(&self.sources()));
        let text = format!("{results} = {} {sources}", fmt::from_fn(|out| self.name(out)));
        out.write_str(text.trim_start_matches(" = ").trim_end())
    }
}

impl Operation {
    fn name(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lanewise { function, .. } => function.fmt(out),
            Self::Copy { .. } => out.write_str("copy"),
            Self::Indexed { side, operand, .. } => {
                let operand = operand.map_or("any".into(), |it| it.to_string());
                write!(out, "indexed({}, {operand})", lower(side))
            }
            Self::Scalar { function, .. } => function.fmt(out),
            Self::CrossLane { function: CrossLane::Shuffle(lanes), .. } => {
                write!(out, "shuffle({:?}..)", &lanes[..4])
            }
            Self::CrossLane { function, .. } => out.write_str(&lower(function)),
            Self::Matrix { product, .. } => {
                let MatrixOp { size, k, blocks, a, b, .. } = product.op;
                write!(out, "matrix({blocks} of {size}x{size}x{k}, {}, {})", lower(&a), lower(&b))
            }
            Self::Image { function, .. } => write!(out, "image_{}", lower(function)),
            Self::WaveSync { function, .. } => write!(out, "wave_sync_{}", lower(function)),
            Self::Access(access) => access.name(out),
            Self::Clock { real_time: true, .. } => out.write_str("real_time"),
            Self::Clock { .. } => out.write_str("clock"),
            Self::Branch { condition, target } => match condition {
                Condition::Always => write!(out, "branch({target:#x})"),
                Condition::Zero(_) => write!(out, "branch_if_zero({target:#x})"),
                Condition::NotZero(_) => write!(out, "branch_unless_zero({target:#x})"),
            },
            Self::Jump { .. } => out.write_str("jump"),
            Self::Call { next, .. } => write!(out, "call({next:#x})"),
            Self::Fork { next, .. } => write!(out, "fork({next:#x})"),
            Self::Join { next, .. } => write!(out, "join({next:#x})"),
            Self::Fail(fault) => write!(out, "fail({fault})"),
            _ => out.write_str(&lower(self)),
        }
    }
}

impl Access {
    fn name(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            Action::Update(operation) => format!("atomic_{}", lower(&operation)),
            action => lower(&action),
        };
        let coherent = if self.is_coherent { ", coherent" } else { "" };
        write!(
            out,
            "{action}({} bytes, {}, {:+}{coherent})",
            self.size,
            lower(&self.space),
            self.offset
        )
    }
}

impl Display for Lanewise {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Op { op, rounding: Rounding::NearestEven, saturate } => {
                write!(out, "{op:?}{}", if saturate { "(saturate)" } else { "" })
            }
            Self::Op { op, rounding, .. } => write!(out, "{op:?}({})", lower(&rounding)),
            Self::Extract { sel, signed } => {
                write!(out, "extract{}({})", if signed { "_signed" } else { "" }, bits(sel))
            }
            Self::Convert { conversion, .. } => {
                write!(
                    out,
                    "convert({}, {}, {})",
                    conversion.count,
                    lower(&conversion.from),
                    lower(&conversion.to)
                )
            }
            Self::Insert(sel) => write!(out, "insert({})", bits(sel)),
            Self::Sign { kind, abs, neg } => {
                let name = if abs && neg {
                    "neg_abs"
                } else if abs {
                    "abs"
                } else {
                    "neg"
                };
                write!(out, "{name}({})", lower(&kind))
            }
            _ => out.write_str(&lower(self)),
        }
    }
}

impl Display for Scalar {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Op(op) => write!(out, "{op:?}"),
            Self::Extract(sel) => write!(out, "extract({})", bits(sel)),
            Self::Insert(sel) => write!(out, "insert({})", bits(sel)),
            _ => out.write_str(&lower(self)),
        }
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (first, words) = match *self {
            Self::None => return out.write_str("none"),
            Self::Constant { bits: bits @ ..10, .. } => return write!(out, "{bits}"),
            Self::Constant { bits, .. } => return write!(out, "{bits:#x}"),
            Self::Registers { first, words } => (first, words),
        };
        let (file, start) = match first.register() {
            Some(register) => return register.tuple(words).fmt(out),
            None if first == Reg::HW_ID => return out.write_str("hw_id"),
            None if first == Reg::WAVE_SYNC => return out.write_str("wave_sync"),
            None if first.is_vector() => ("vt", Reg::FIRST_TEMPORARY),
            None => ("st", Reg::FIRST_SCALAR_TEMPORARY),
        };
        let number = first.index().wrapping_sub(start.index());
        match words {
            1 => write!(out, "{file}{number}"),
            _ => write!(out, "{file}[{number}:{}]", number + usize::from(words) - 1),
        }
    }
}

/// Formats a bit field as AMD's manuals do, with its highest bit first.
fn bits(sel: Sel) -> String {
    format!("{}:{}", sel.shift + sel.width - 1, sel.shift)
}

/// A variant's name and fields in snake case.
fn lower(variant: &impl fmt::Debug) -> String {
    let mut text = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && text.ends_with(char::is_lowercase) {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}
