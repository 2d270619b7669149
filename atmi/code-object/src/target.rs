//! Target ids, such as `gfx906:sramecc+:xnack-`, and which code runs on which GPU.

use std::fmt;
use std::str::FromStr;

/// A processor, and the features that its code needs or that a GPU has.
///
/// It parses from a target id, with or without `amdgcn-amd-amdhsa--` in front, and displays without.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TargetId {
    processor: String,
    sramecc: Option<bool>,
    xnack: Option<bool>,
}

/// Some text is no [`TargetId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a target id; write one like gfx906 or gfx90a:sramecc+:xnack-")]
pub struct BadTargetId(String);

/// No code is for the GPU at hand.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// What there is code for.
    pub code: Vec<TargetId>,
    /// What the GPU is.
    pub agent: TargetId,
}

const XNACK: u8 = 1;
const SRAMECC: u8 = 2;

/// Each processor's number in the ELF flags, its features, and the generic processor that covers it.
const PROCESSORS: &[(u8, &str, u8, &str)] = &[
    (0x20, "gfx600", 0, ""),
    (0x21, "gfx601", 0, ""),
    (0x3a, "gfx602", 0, ""),
    (0x22, "gfx700", 0, ""),
    (0x23, "gfx701", 0, ""),
    (0x24, "gfx702", 0, ""),
    (0x25, "gfx703", 0, ""),
    (0x26, "gfx704", 0, ""),
    (0x3b, "gfx705", 0, ""),
    (0x28, "gfx801", XNACK, ""),
    (0x29, "gfx802", 0, ""),
    (0x2a, "gfx803", 0, ""),
    (0x3c, "gfx805", 0, ""),
    (0x2b, "gfx810", XNACK, ""),
    (0x2c, "gfx900", XNACK, "gfx9-generic"),
    (0x2d, "gfx902", XNACK, "gfx9-generic"),
    (0x2e, "gfx904", XNACK, "gfx9-generic"),
    (0x2f, "gfx906", XNACK | SRAMECC, "gfx9-generic"),
    (0x30, "gfx908", XNACK | SRAMECC, ""),
    (0x31, "gfx909", XNACK, "gfx9-generic"),
    (0x3f, "gfx90a", XNACK | SRAMECC, ""),
    (0x32, "gfx90c", XNACK, "gfx9-generic"),
    (0x40, "gfx940", XNACK | SRAMECC, ""),
    (0x4b, "gfx941", XNACK | SRAMECC, ""),
    (0x4c, "gfx942", XNACK | SRAMECC, "gfx9-4-generic"),
    (0x4f, "gfx950", XNACK | SRAMECC, "gfx9-4-generic"),
    (0x33, "gfx1010", XNACK, "gfx10-1-generic"),
    (0x34, "gfx1011", XNACK, "gfx10-1-generic"),
    (0x35, "gfx1012", XNACK, "gfx10-1-generic"),
    (0x42, "gfx1013", XNACK, "gfx10-1-generic"),
    (0x36, "gfx1030", 0, "gfx10-3-generic"),
    (0x37, "gfx1031", 0, "gfx10-3-generic"),
    (0x38, "gfx1032", 0, "gfx10-3-generic"),
    (0x39, "gfx1033", 0, "gfx10-3-generic"),
    (0x3e, "gfx1034", 0, "gfx10-3-generic"),
    (0x3d, "gfx1035", 0, "gfx10-3-generic"),
    (0x45, "gfx1036", 0, "gfx10-3-generic"),
    (0x41, "gfx1100", 0, "gfx11-generic"),
    (0x46, "gfx1101", 0, "gfx11-generic"),
    (0x47, "gfx1102", 0, "gfx11-generic"),
    (0x44, "gfx1103", 0, "gfx11-generic"),
    (0x43, "gfx1150", 0, "gfx11-generic"),
    (0x4a, "gfx1151", 0, "gfx11-generic"),
    (0x55, "gfx1152", 0, "gfx11-generic"),
    (0x58, "gfx1153", 0, "gfx11-generic"),
    (0x48, "gfx1200", 0, "gfx12-generic"),
    (0x4e, "gfx1201", 0, "gfx12-generic"),
    (0x49, "gfx1250", 0, ""),
    (0x5a, "gfx1251", 0, ""),
    (0x51, "gfx9-generic", XNACK, ""),
    (0x5f, "gfx9-4-generic", XNACK | SRAMECC, ""),
    (0x52, "gfx10-1-generic", XNACK, ""),
    (0x53, "gfx10-3-generic", 0, ""),
    (0x54, "gfx11-generic", 0, ""),
    (0x59, "gfx12-generic", 0, ""),
];

impl TargetId {
    /// The processor, such as `gfx906`. One that is newer than this crate is like `unknown-0x7f`.
    pub fn processor(&self) -> &str {
        &self.processor
    }

    /// Whether memory has error correction. `None` is either, or a processor without the choice.
    pub fn sramecc(&self) -> Option<bool> {
        self.sramecc
    }

    /// Whether an access is retried after a page fault, likewise.
    pub fn xnack(&self) -> Option<bool> {
        self.xnack
    }

    /// The generic target that covers this one, with those of its features that it has too.
    pub fn generic(&self) -> Option<Self> {
        let row = |name: &str| PROCESSORS.iter().find(|row| row.1 == name);
        let &(_, processor, features, _) = row(row(&self.processor)?.3)?;
        Some(Self {
            processor: processor.into(),
            sramecc: self.sramecc.filter(|_| features & SRAMECC != 0),
            xnack: self.xnack.filter(|_| features & XNACK != 0),
        })
    }

    /// Whether code for this target runs on `agent`.
    pub fn runs_on(&self, agent: &Self) -> bool {
        let covers = |&(_, name, _, generic): &(u8, &str, u8, &str)| {
            name == agent.processor && generic == self.processor
        };
        (self.processor == agent.processor || PROCESSORS.iter().any(covers))
            && self.sramecc.is_none_or(|needed| agent.sramecc == Some(needed))
            && self.xnack.is_none_or(|needed| agent.xnack == Some(needed))
    }

    /// As [`runs_on`](Self::runs_on), with an error that names both.
    pub fn check(&self, agent: &Self) -> Result<(), Mismatch> {
        agent.choose([self], |target| target).map(drop)
    }

    /// Chooses the one of `candidates` that suits this GPU best. Its own processor wins over a
    /// generic one, then more features win, and then the earlier candidate.
    pub fn choose<T>(
        &self,
        candidates: impl IntoIterator<Item = T>,
        target: impl Fn(&T) -> &Self,
    ) -> Result<T, Mismatch> {
        let (fitting, others): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|it| target(it).runs_on(self));
        let distance = |it: &T| {
            let Self { processor, sramecc, xnack } = target(it);
            (*processor != self.processor, u8::from(sramecc.is_none()) + u8::from(xnack.is_none()))
        };
        fitting.into_iter().min_by_key(distance).ok_or_else(|| {
            let mut seen = std::collections::HashSet::new();
            let code = others.iter().map(&target).filter(|it| seen.insert(*it)).cloned().collect();
            Mismatch { code, agent: self.clone() }
        })
    }

    /// Reads the ELF flags, unless they name no processor.
    pub(crate) fn from_flags(flags: u32, version: u8) -> Option<Self> {
        let number = Some(flags as u8).filter(|&number| number != 0)?;
        let (processor, features) = match PROCESSORS.iter().find(|row| row.0 == number) {
            Some(&(_, name, features, _)) => (name.into(), features),
            None => (format!("unknown-{number:#x}"), 0),
        };
        let setting = |feature: u8, old_bit: u32, new_shift: u32| match version {
            // One bit stands for both "on" and "either", and the latter is what compilers default to.
            ..=3 => (features & feature != 0 && flags & old_bit == 0).then_some(false),
            _ => [None, None, Some(false), Some(true)][(flags >> new_shift & 3) as usize],
        };
        Some(Self {
            processor,
            xnack: setting(XNACK, 0x100, 8),
            sramecc: setting(SRAMECC, 0x200, 10),
        })
    }

    /// Reads a version 2 note, in which an odd stepping of gfx9 is the even one with xnack.
    pub(crate) fn from_isa([major, minor, stepping]: [u64; 3]) -> Self {
        let stepping = if major == 9 && stepping < 8 { stepping & !1 } else { stepping };
        Self { processor: format!("gfx{major}{minor}{stepping:x}"), sramecc: None, xnack: None }
    }
}

impl FromStr for TargetId {
    type Err = BadTargetId;

    fn from_str(text: &str) -> Result<Self, BadTargetId> {
        let bad = || BadTargetId(text.into());
        let id = text.strip_prefix("amdgcn-amd-amdhsa-").map_or(text, |rest| {
            rest.strip_prefix("unknown").unwrap_or(rest).trim_start_matches('-')
        });
        let mut parts = id.split(':');
        let is_plain = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
        let processor =
            parts.next().filter(|it| it.len() > 3 && it.starts_with("gfx") && is_plain(it));
        let mut target =
            Self { processor: processor.ok_or_else(bad)?.into(), sramecc: None, xnack: None };
        for feature in parts {
            let setting = match feature {
                "sramecc+" | "sramecc-" => &mut target.sramecc,
                "xnack+" | "xnack-" => &mut target.xnack,
                _ => return Err(bad()),
            };
            if setting.replace(feature.ends_with('+')).is_some() {
                return Err(bad());
            }
        }
        Ok(target)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        for (name, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = setting {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code: Vec<_> = self.code.iter().map(TargetId::to_string).collect();
        let (agent, processor) = (&self.agent, self.agent.processor());
        match code[..] {
            [] => write!(f, "there is no AMDGPU machine code for the GPU, a {agent}")?,
            _ => write!(f, "the code is for {}, but the GPU is a {agent}", code.join(", "))?,
        }
        write!(f, "; build it with --offload-arch={processor} (for OpenCL C, -mcpu={processor};")?;
        write!(f, " for GCC, -foffload-options=amdgcn-amdhsa=-march={processor})")
    }
}

impl std::error::Error for Mismatch {}
