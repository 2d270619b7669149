//! Runs random accesses through the shadow memory and through a plain model, which keeps a list of
//! all accesses for each byte, and compares the results.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use offlane_arch::{GFX906, KernelAbi};
use offlane_isa::{LANES, LaneAddresses, Launch, each_lane};

use super::{Conflict, Contents, Found, Shadow};
use crate::access::AccessKind::{self, Exchange, Load, Poll, Store, Update};
use crate::access::SharedAccess;
use crate::checker::Checker;
use crate::dispatch::DispatchState;
use crate::order::{GridOrder, Order, Stamp};
use crate::simd::Simd;

/// The buffer crosses a multiple of 4 GiB, so `LaneAddresses::near` fails for some accesses.
const START: u64 = (1 << 32) - 4096;
const SIZE: u64 = 4700;
const GROUPS: usize = 3;
const WAVES: u32 = 8;

#[derive(Default)]
struct Byte {
    is_written: bool,
    /// Each access, with whether a later one of its kind has superseded it.
    accesses: Vec<(Stamp, AccessKind, bool)>,
}

/// What the model expects of an access: the addresses at which a race must be found and may be
/// found, and the undefined bytes.
#[derive(Default)]
struct Verdict {
    must_race: BTreeSet<u64>,
    may_race: BTreeSet<u64>,
    undefined: BTreeSet<(usize, u64)>,
    overruns: bool,
}

fn judge(
    memory: &mut BTreeMap<u64, Byte>,
    order: &mut Order,
    access: &SharedAccess<'_>,
    end: u64,
) -> Verdict {
    let (now, mut verdict) =
        (order.stamp(access.wave, access.kind, access.is_lds), Verdict::default());
    // Whether some lane changes each byte, and whether some lane does not.
    let mut reached = BTreeMap::<u64, [bool; 2]>::new();
    for (lane, index) in
        each_lane(access.lanes).flat_map(|lane| (0..access.size.into()).map(move |it| (lane, it)))
    {
        let address = access.addresses.lane(lane) + index;
        verdict.overruns |= address >= end;
        if address < end {
            reached.entry(address).or_default()[usize::from(access.changing >> lane & 1 == 0)] =
                true;
            if access.kind != Store && !memory.entry(address).or_default().is_written {
                verdict.undefined.insert((lane, index));
            }
        }
    }
    let kind = if access.kind == Exchange { Update } else { access.kind };
    for (address, [changes, keeps]) in reached {
        let Byte { is_written, accesses } = memory.entry(address).or_default();
        if kind == Poll || kind == Store && keeps && *is_written {
            accesses.retain(|it| it.1 != Store);
        }
        let counts = kind == Load || kind != Poll && (changes || !*is_written);
        *is_written |= !matches!(kind, Load | Poll);
        if !counts || kind == Update && access.is_swap {
            continue;
        }
        for (stamp, earlier, is_superseded) in accesses.iter_mut() {
            if order.follows(&now, stamp, *earlier) {
                *is_superseded |= *earlier == kind;
            } else if *earlier != kind || kind == Store {
                verdict.may_race.insert(address);
                verdict.must_race.extend((!*is_superseded).then_some(address));
            }
        }
        if kind == Store {
            accesses.clear();
        }
        accesses.push((now, kind, false));
    }
    if kind == Poll {
        order.acquire(access.wave, access.is_lds);
    }
    verdict
}

/// Rows, broadcasts, columns, tiles and gathers, in few enough forms that many repeat.
fn offsets(random: &mut Rng, size: u64, reach: u64) -> [u64; LANES] {
    let start = [0, 1, 64, 200, reach - 300, random.u64(..reach)][random.usize(..6)];
    let shape = random.usize(..6);
    std::array::from_fn(|lane| {
        let (lane, x, y) = (lane as u64, lane as u64 % 16, lane as u64 / 16);
        let tile = y * 320 + x * size;
        let own = [lane * size, 0, y * 64, (63 - lane) * 68, tile, random.u64(..reach)];
        (start + own[shape]) % reach
    })
}

/// Returns how many accesses were found to race, and how many were undecided.
fn compare(seed: u64, is_bounded: bool) -> [usize; 2] {
    let (random, checker) = (&mut Rng::with_seed(seed), Checker::new(Duration::MAX));
    let checker = Arc::new(if is_bounded { checker } else { checker.unbounded() });
    checker.allocated(START, SIZE, Contents::Device);
    let launch = Launch::linear(GFX906, KernelAbi::default(), GROUPS as u32, 64 * WAVES as u16);
    let launch = Launch { group_segment_size: SIZE as u32, ..launch };
    let dispatch = DispatchState::new(checker, &launch, "kernel", Box::new(drop));
    if seed.is_multiple_of(2) {
        dispatch.reserve.use_up();
    }
    let (grid, mut global) = (Arc::new(GridOrder::new(WAVES)), BTreeMap::new());
    let mut groups = Vec::from_iter((0..GROUPS as u64).map(|group| {
        (Shadow::new(&dispatch, group), Order::new(grid.clone(), group), BTreeMap::<_, Byte>::new())
    }));
    // Some runs mostly read, keep to one group, or seldom synchronise, which crowds the granules.
    let (reads, stays, calm) = (random.u8(..), random.u8(128..), 1 << random.u32(2..10));
    let (reach, lds_share) =
        ([400, SIZE + 20][random.usize(..2)], [0, 128, 255][random.usize(..3)]);
    let (mut group, mut counts) = (0, [0; 2]);
    // Some runs first write all of LDS, and then make only plain loads until shortly before the
    // end, which exercises the log.
    let (filling, reading) = if seed % 4 == 1 { (19, 19 + random.u64(..900)) } else { (0, 0) };
    for step in 0..reading + 200 {
        group =
            if step < reading || random.u8(..) < stays { group } else { random.usize(..GROUPS) };
        let ((shadow, order, lds), wave) = (&mut groups[group], random.u32(..WAVES));
        match if step <= reading { (step != filling).into() } else { random.u32(..calm) } {
            0 => {
                shadow.pass_barrier();
                order.pass_barrier();
                lds.values_mut().for_each(|byte| byte.accesses.clear());
            }
            1 => [&mut shadow.order, order].into_iter().for_each(|it| it.drain(wave)),
            _ => {}
        }
        let others = [Store, Store, Update, Exchange, Poll];
        let kind = if random.u8(..) < reads { Load } else { others[random.usize(..5)] };
        let (size, is_lds) = ([1, 2, 4, 4, 8, 12][random.usize(..6)], random.u8(..) < lds_share);
        let lanes =
            [u64::MAX, 0xffff, 1, 1 << random.u32(..64), random.u64(1..)][random.usize(..5)];
        let start = if is_lds { 0 } else { START };
        let addresses = offsets(random, size.into(), reach).map(|offset| start + offset);
        let (kind, size, is_lds, lanes, start, addresses) = match step {
            _ if step < filling => {
                let word = |lane| (256 * step + 4 * lane as u64).min(SIZE - 4);
                (Store, 4, true, u64::MAX, 0, std::array::from_fn(word))
            }
            _ if step < reading => (Load, size, true, lanes, 0, addresses.map(|it| it - start)),
            _ => (kind, size, is_lds, lanes, start, addresses),
        };
        let access = SharedAccess {
            kind,
            is_lds,
            is_stack: false,
            is_scalar: false,
            is_swap: random.u8(..8) == 0,
            size,
            lanes,
            changing: [u64::MAX, u64::MAX, 0, random.u64(..), !(1 << random.u32(..64))]
                [random.usize(..5)],
            digests: None,
            addresses: &LaneAddresses::new(&addresses, lanes),
            wave,
            pc: random.u64(..3),
        };
        let verdict = judge(if is_lds { lds } else { &mut global }, order, &access, start + SIZE);
        shadow.undefined_read.clear();
        if seed.is_multiple_of(3) {
            shadow.simd = Simd::PORTABLE;
        }
        match kind {
            Load | Poll => shadow.access::<false>(&dispatch, &access),
            _ => shadow.access::<true>(&dispatch, &access),
        };
        shadow.leave_thread();
        if kind == Exchange {
            [&mut shadow.order, order].into_iter().for_each(|it| it.acquire(wave, is_lds));
        }
        let items = each_lane(lanes).flat_map(|lane| (0..size.into()).map(move |it| (lane, it)));
        let undefined =
            BTreeSet::from_iter(items.filter(|it| shadow.undefined_read.has(it.0, it.1)));
        assert_eq!(undefined, verdict.undefined, "seed {seed}: {access:?}");
        let (mut overruns, mut suspect) = (false, BTreeSet::new());
        for found in shadow.found.drain(..) {
            match found {
                Found::Overrun { .. } => overruns = true,
                Found::Unordered(..) => panic!("the dispatch is part of no work"),
                Found::Collision { .. } => panic!("seed {seed}: no values were stored"),
                Found::Conflict(footprint, Conflict::Race(earlier)) => {
                    let mut racing = earlier.bytes.offsets().map(|it| footprint.granule + it);
                    assert!(
                        racing.all(|it| verdict.may_race.contains(&it)),
                        "seed {seed}: {access:?}"
                    );
                    suspect.insert(footprint.granule);
                    counts[0] += 1;
                }
                Found::Conflict(footprint, Conflict::Undecided(_)) => {
                    suspect.insert(footprint.granule);
                    counts[1] += 1;
                }
            }
        }
        assert_eq!(overruns, verdict.overruns, "seed {seed}: {access:?}");
        let missed = verdict.must_race.iter().find(|&it| !suspect.contains(&(it & !255)));
        assert_eq!(missed, None, "seed {seed}: {access:?}");
    }
    counts
}

fn total(is_bounded: bool) -> [usize; 2] {
    let counts = (0..40).map(|seed| compare(seed, is_bounded));
    counts.fold([0; 2], |all, one| [all[0] + one[0], all[1] + one[1]])
}

#[test]
fn without_a_bound_it_finds_just_what_the_model_does() {
    let [races, undecided] = total(false);
    assert!(races > 1000 && undecided == 0, "{races}, {undecided}");
}

#[test]
fn with_the_bound_it_invents_nothing_and_says_where_it_may_have_missed_a_race() {
    let [races, undecided] = total(true);
    assert!(races > 1000 && undecided > 10, "{races}, {undecided}");
}

#[test]
fn a_dispatch_that_runs_beside_another_neither_hides_its_race_nor_races_with_it() {
    let checker = Arc::new(Checker::new(Duration::MAX));
    checker.allocated(START, SIZE, Contents::Image);
    let launch = Launch::linear(GFX906, KernelAbi::default(), 2, 64);
    let begin = || DispatchState::new(checker.clone(), &launch, "kernel", Box::new(drop));
    let races = |dispatch: &DispatchState, group| {
        let access = SharedAccess {
            kind: Store,
            is_lds: false,
            is_stack: false,
            is_scalar: false,
            is_swap: false,
            size: 4,
            lanes: 1,
            changing: 1,
            digests: None,
            addresses: &LaneAddresses::new(&[START; LANES], 1),
            wave: 0,
            pc: 0,
        };
        let mut shadow = Shadow::new(dispatch, group);
        shadow.access::<true>(dispatch, &access);
        matches!(shadow.found[..], [Found::Conflict(_, Conflict::Race(_))])
    };
    for outlasts_it in [false, true] {
        let (racy, other) = (begin(), begin());
        assert!(!races(&racy, 0) && !races(&other, 1));
        let _other = outlasts_it.then_some(other);
        assert!(races(&racy, 1));
    }
}

#[test]
fn near_addresses_keep_their_values_and_ignore_idle_lanes() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..2000 {
        let (start, spread) = (random.u64(..1 << 46), 1 << random.u32(..36));
        let lanes = [u64::MAX, u32::MAX.into(), random.u64(1..), 1 << random.u32(..64)];
        let lanes = lanes[random.usize(..4)];
        let mut addresses = std::array::from_fn(|_| start + random.u64(..spread));
        let of = LaneAddresses::new(&addresses, lanes);
        let (least, greatest) = of.bounds();
        for lane in each_lane(lanes) {
            assert_eq!(
                (of.lane(lane), of.low_words()[lane]),
                (addresses[lane], addresses[lane] as u32)
            );
            assert!((least..=greatest).contains(&addresses[lane]));
        }
        each_lane(!lanes).for_each(|lane| addresses[lane] = random.u64(..));
        assert_eq!(LaneAddresses::new(&addresses, lanes).near(), of.near());
    }
}
