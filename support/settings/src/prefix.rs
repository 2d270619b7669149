//! A device's environment under `MIC_ENV_PREFIX`.

use std::ffi::OsString;

use crate::BadSetting;
use crate::variable::Variable;

/// The variables for device number `device`, with those that are for it alone last.
pub(crate) fn select(
    prefix: &str,
    device: usize,
    environment: impl Iterator<Item = (OsString, OsString)>,
) -> Result<Vec<(OsString, OsString)>, BadSetting> {
    let (mut common, mut own) = (Vec::new(), Vec::new());
    let prefix = format!("{}_", prefix.trim_end_matches('_'));
    for (name, value) in environment {
        let Some(name) = name.to_str().filter(|&name| name != "MIC_ENV_PREFIX") else { continue };
        let Some(rest) = name
            .get(..prefix.len())
            .filter(|start| start.eq_ignore_ascii_case(&prefix))
            .map(|_| &name[prefix.len()..])
        else {
            continue;
        };
        let (list, rest) = match rest
            .split_once('_')
            .and_then(|(number, rest)| Some((number.parse::<usize>().ok()?, rest)))
        {
            Some((number, rest)) if number == device => (&mut own, rest),
            Some(_) => continue,
            None => (&mut common, rest),
        };
        match rest {
            "" => {}
            "ENV" => list.extend(assignments(&Variable { name: name.into(), value })?),
            _ => list.push((rest.into(), value)),
        }
    }
    common.append(&mut own);
    Ok(common)
}

/// Reads `A=1|B="x|y"`.
fn assignments(variable: &Variable) -> Result<Vec<(OsString, OsString)>, BadSetting> {
    let (text, mut quoted) = (variable.value.to_string_lossy(), false);
    let separator = |c| {
        quoted ^= c == '"';
        c == '|' && !quoted
    };
    let assignment = |item: &str| {
        let (name, value) =
            item.split_once('=').map(|(name, value)| (name.trim(), value.trim()))?;
        let value = value.strip_prefix('"').map_or(Some(value), |rest| rest.strip_suffix('"'))?;
        (!name.is_empty()).then(|| (name.into(), value.into()))
    };
    let items = text.split(separator).filter(|item| !item.trim().is_empty());
    items
        .map(assignment)
        .collect::<Option<_>>()
        .ok_or_else(|| variable.refuse("assignments such as A=1|B=\"x|y\""))
}

#[test]
fn each_device_gets_the_common_variables_and_then_its_own() {
    let environment = [
        ("MIC_1_A", "own"),
        ("MIC_A", "common"),
        ("MIC_2_A", "other"),
        ("MIC_ENV_PREFIX", "mic"),
        ("MIC_1_ENV", " B = 1 | C=\"x|y\" |"),
        ("MICROPHONE", "on"),
    ];
    let select = |environment: &[(&str, &str)]| {
        select("mic", 1, environment.iter().map(|&(name, value)| (name.into(), value.into())))
    };
    let expected = [("A", "common"), ("A", "own"), ("B", "1"), ("C", "x|y")];
    assert_eq!(
        select(&environment).unwrap(),
        expected.map(|(name, value)| (name.into(), value.into()))
    );
    assert!(select(&[("MIC_ENV", "A")]).unwrap_err().to_string().starts_with("MIC_ENV is \"A\""));
}
