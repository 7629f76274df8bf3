//! A sweep's parameters, and their placeholders in the words of a command.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use rawpmc_model::Error;

pub(super) struct Parameter {
    name: String,
    pub(super) values: Vec<String>,
}

/// A name and a value for each parameter.
type Values<'a> = Vec<(&'a str, &'a str)>;

impl Parameter {
    /// As in hyperfine, `\,` in `list` is a comma within a value, and `\\` is a backslash.
    pub(super) fn new(name: &str, list: &str) -> Result<Self, Error> {
        if !is_name(name) {
            return Err(Error::invalid(format!("`{name}` cannot be the name of a parameter"))
                .with_cure("-L NAME VALUES, with a name of letters, digits, _ and -: -L n 32,64"));
        }
        if list.is_empty() || list == "--" {
            return Err(Error::invalid(format!("the parameter `{name}` has no values"))
                .with_cure(format!("-L {name} 32,64")));
        }
        let (mut values, mut value, mut characters) = (Vec::new(), String::new(), list.chars().peekable());
        while let Some(character) = characters.next() {
            match character {
                ',' => values.push(std::mem::take(&mut value)),
                '\\' => value.push(characters.next_if(|next| matches!(next, ',' | '\\')).unwrap_or('\\')),
                _ => value.push(character),
            }
        }
        values.push(value);
        Ok(Self { name: name.into(), values })
    }
}

/// A name does not begin with a digit, so that `a{3}` in a regular expression is no placeholder.
fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

/// Refuses a placeholder with no parameter, and a parameter with no placeholder.
pub(super) fn check(parameters: &[Parameter], template: &[OsString]) -> Result<(), Error> {
    let names = Vec::from_iter(parameters.iter().map(|parameter| &parameter.name[..]));
    let pieces = template.iter().flat_map(|word| pieces(word, &names));
    let used = Vec::from_iter(
        pieces.filter_map(|it| if let Piece::Placeholder(name) = it { Some(name) } else { None }),
    );
    if let Some(unknown) = used.iter().find(|name| !names.contains(name)) {
        let known = Vec::from_iter(names.iter().map(|name| format!("{{{name}}}"))).join(", ");
        return Err(Error::invalid(format!(
            "the command has the placeholder {{{unknown}}}, and no -L defines it"
        ))
        .with_cure(format!("{known}, or {{{{{unknown}}}}} for the text {{{unknown}}}")));
    }
    for (at, name) in names.iter().enumerate() {
        if names[..at].contains(name) {
            return Err(Error::invalid(format!("two parameters are called `{name}`"))
                .with_cure("one -L for each name"));
        } else if !used.contains(name) {
            return Err(Error::invalid(format!("the command does not use the parameter `{name}`"))
                .with_cure(format!("{{{name}}} in it, or `env VARIABLE={{{name}}}` before it")));
        }
    }
    Ok(())
}

/// Every combination of values. The last parameter changes fastest.
pub(super) fn combinations(parameters: &[Parameter]) -> Vec<Values<'_>> {
    parameters.iter().fold(vec![Vec::new()], |so_far, Parameter { name, values }| {
        let longer =
            |before| values.iter().map(move |value| [before, &[(&name[..], &value[..])][..]].concat());
        so_far.iter().map(Vec::as_slice).flat_map(longer).collect()
    })
}

/// `word` with each placeholder replaced. A value is never searched for further ones.
pub(super) fn fill_in(word: &OsStr, values: &Values<'_>) -> OsString {
    let names = Vec::from_iter(values.iter().map(|&(name, _)| name));
    let text = |piece| match piece {
        Piece::Text(bytes) => bytes,
        Piece::Placeholder(name) => {
            values.iter().find(|it| it.0 == name).map_or(&[][..], |it| it.1.as_bytes())
        }
    };
    OsString::from_vec(pieces(word, &names).into_iter().flat_map(text).copied().collect())
}

enum Piece<'a> {
    Text(&'a [u8]),
    Placeholder(&'a str),
}

/// `{{n}}` is the text `{n}`. So is a shell's `${n}`, unless `n` is one of `names`.
fn pieces<'a>(word: &'a OsStr, names: &[&str]) -> Vec<Piece<'a>> {
    let (bytes, mut pieces, mut at) = (word.as_encoded_bytes(), Vec::new(), 0);
    while at < bytes.len() {
        let rest = &bytes[at..];
        let escaped = name_in_braces(&rest[1..]).map(|name| &rest[1..name.len() + 3]);
        let is_shells = |name: &str| bytes[..at].ends_with(b"$") && !names.contains(&name);
        let (piece, length) = match (escaped, name_in_braces(rest)) {
            (Some(text), _) if rest[0] == b'{' && rest.get(text.len() + 1) == Some(&b'}') => {
                (Piece::Text(text), text.len() + 2)
            }
            (_, Some(name)) if !is_shells(name) => (Piece::Placeholder(name), name.len() + 2),
            _ => (Piece::Text(&rest[..1]), 1),
        };
        pieces.push(piece);
        at += length;
    }
    pieces
}

/// The name in the `{NAME}` that `bytes` begin with.
fn name_in_braces(bytes: &[u8]) -> Option<&str> {
    let inside = bytes.strip_prefix(b"{")?;
    str::from_utf8(&inside[..inside.iter().position(|&byte| byte == b'}')?]).ok().filter(|name| is_name(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_single_braces_is_replaced_and_a_value_stays_text() {
        for (word, expected) in [
            ("-{n}x{n}", "-{m}x{m}"),
            ("{{n}} {{print}}", "{n} {print}"),
            ("${HOME}/${m}", "${HOME}/$2"),
            ("{} a{3} { m } {\"a\":{m}} {", "{} a{3} { m } {\"a\":2} {"),
        ] {
            assert_eq!(fill_in(word.as_ref(), &vec![("n", "{m}"), ("m", "2")]), expected);
        }
    }

    #[test]
    fn a_backslash_keeps_a_comma_in_a_value() {
        assert_eq!(Parameter::new("n", r"a\,b,,c\\,\d").unwrap().values, ["a,b", "", r"c\", r"\d"]);
    }
}
