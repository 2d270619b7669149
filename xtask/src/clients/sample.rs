//! Choosing a bounded sample of a client's own tests. The same list always gives the same sample.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// No record of a test's arguments is nearly as long.
const LONGEST_RECORD: usize = 1 << 16;

/// Chooses `count` items of `all`, or all of them if there are fewer. The steps are uneven, since
/// lists of tests repeat their types and sizes in cycles.
pub(super) fn spread<T>(all: &[T], count: usize) -> impl Iterator<Item = &T> {
    let (length, count) = (all.len(), count.min(all.len()));
    (0..count).map(move |index| {
        let (start, end) = (index * length / count, (index + 1) * length / count);
        let golden_fraction = (index as u32).wrapping_mul(0x9e37_79b9) as usize;
        &all[start + ((golden_fraction * (end - start)) >> 32)]
    })
}

/// Writes to `sample` a file like `data`, with `count` of the records of `category` that have none of
/// the `unwanted` texts. A library takes a minute to start on the whole file.
///
/// Such a file has a name, a record that shows the layout, the name again in other capitals, and then the records.
pub(super) fn records(
    data: &Path,
    category: &str,
    unwanted: &[&str],
    count: usize,
    sample: &Path,
) -> Result<()> {
    let file = File::open(data).with_context(|| format!("cannot read {data:?}"))?;
    let mut file = BufReader::with_capacity(LONGEST_RECORD, file);
    let start = file.fill_buf()?;
    let name = start.split_inclusive(|&byte| byte == 0).next().unwrap_or_default();
    let size =
        start[name.len()..].windows(name.len().max(1)).position(|it| it.eq_ignore_ascii_case(name));
    let size = size.filter(|&size| size > 0).with_context(|| format!("{data:?} has no records"))?;
    let (mut head, mut record) = (vec![0; 2 * name.len() + size], vec![0; size]);
    file.read_exact(&mut head)?;
    let (category, mut chosen) = (format!("\0{category}\0"), Vec::new());
    while file.read_exact(&mut record).is_ok() {
        let has = |text: &str| memchr::memmem::find(&record, text.as_bytes()).is_some();
        if has(&category) && !unwanted.iter().any(|text| has(text)) {
            chosen.push(record.clone());
        }
    }
    ensure!(!chosen.is_empty(), "{data:?} has no test of the category {category:?}");
    head.extend(spread(&chosen, count).flatten());
    Ok(fs::write(sample, head)?)
}

/// The full names in what `--gtest_list_tests` has printed.
pub(super) fn google_tests(list: &str) -> Vec<String> {
    let (mut suite, mut names) = ("", Vec::new());
    for line in list.lines() {
        match line.split_whitespace().next() {
            Some(test) if line.starts_with("  ") => names.push(format!("{suite}{test}")),
            Some(word) => suite = word,
            None => {}
        }
    }
    names
}

/// About `count` cases, and at least one of each operator, from the table of those that ggml's backend
/// supports. Each operator has the same share, which comes from the smaller half of its cases.
pub(super) fn operators(table: &str, count: usize) -> Vec<String> {
    let mut operators = BTreeMap::<_, Vec<_>>::new();
    for line in table.lines() {
        if let [_, operator, parameters, _, "1", ..] = line.split("\",\"").collect::<Vec<_>>()[..] {
            operators.entry(operator).or_default().push(format!("{operator}({parameters})"));
        }
    }
    let share = count.div_ceil(operators.len().max(1));
    let size = |case: &String| {
        let numbers = case.split(['=', ',', '[', ']', ')']).filter_map(|it| it.parse::<u64>().ok());
        numbers.fold(1_u64, |size, number| size.saturating_mul(number.max(1)))
    };
    let mut cases = Vec::new();
    for mut all in operators.into_values() {
        all.sort_by_cached_key(size);
        cases.extend(spread(&all[..all.len().div_ceil(2)], share).cloned());
    }
    cases
}
