//! The regular expression that matches a secret in each usual encoding.
//!
//! Encoders differ in which characters they escape, so each character is an alternation of its
//! own spellings.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;

/// The start of an HTML entity, also escaped twice or inside JSON.
const ENTITY_START: &str = r"(?:&|\\+u0026)(?:amp;)*";
/// MIME and base64(1) wrap lines between groups of four characters.
const LINE_BREAK: &str = r"(?:[\r\n]|\\+[rn])*";
/// In a longer value, such as a PEM key, ASCII letters and digits match only literally. Usual
/// encoders do not escape them, and their alternations would take 30 KB of memory per character.
const MAX_FULLY_ESCAPED_BYTES: usize = 256;
/// The lazy DFA allocates this on demand. With its default, a PEM key would disable it.
const DFA_CACHE_BYTES: usize = 64 << 20;

/// HTML's names for the ASCII punctuation characters.
const ENTITY_NAMES: [(char, &str); 30] = [
    ('!', "excl"),
    ('"', "quot"),
    ('#', "num"),
    ('$', "dollar"),
    ('%', "percnt"),
    ('&', "amp"),
    ('\'', "apos"),
    ('(', "lpar"),
    (')', "rpar"),
    ('*', "ast"),
    ('+', "plus"),
    (',', "comma"),
    ('.', "period"),
    ('/', "sol"),
    (':', "colon"),
    (';', "semi"),
    ('<', "lt"),
    ('=', "equals"),
    ('>', "gt"),
    ('?', "quest"),
    ('@', "commat"),
    ('[', "lbrack|lsqb"),
    ('\\', "bsol"),
    (']', "rbrack|rsqb"),
    ('^', "Hat"),
    ('_', "lowbar"),
    ('`', "grave"),
    ('{', "lbrace|lcub"),
    ('|', "vert|verbar"),
    ('}', "rbrace|rcub"),
];

/// Compiles one pattern for each of `values`, in that order of priority.
pub(super) fn compile_regex<'a>(values: impl Iterator<Item = &'a str>) -> Regex {
    let patterns: Vec<_> = values.map(build_secret_pattern).collect();
    let config = Regex::config()
        .which_captures(WhichCaptures::Implicit)
        .nfa_size_limit(None)
        .hybrid_cache_capacity(DFA_CACHE_BYTES);
    let regex = Regex::builder().configure(config).build_many(&patterns);
    // The build error is not shown, because it quotes the pattern.
    regex.unwrap_or_else(|_| unreachable!("every character is escaped, and no size limit is set"))
}

fn build_secret_pattern(value: &str) -> String {
    let is_long = value.len() > MAX_FULLY_ESCAPED_BYTES;
    let build_pattern = |character: char| match is_long && character.is_ascii_alphanumeric() {
        true => character.to_string(),
        false => build_char_pattern(character),
    };
    let text: String = value.chars().map(build_pattern).collect();
    let base64 = [0, 1, 2].map(|offset| build_base64_pattern(value, offset));
    format!("{text}|{}", base64.join("|"))
}

fn build_char_pattern(character: char) -> String {
    let code_point = u32::from(character);
    let literal = format!(r"\x{{{code_point:x}}}");
    let (mut utf16, mut utf8) = ([0; 2], [0; 4]);
    // Each level of JSON inside a JSON string adds backslashes, and each level of URL adds `25`.
    let json = (character.encode_utf16(&mut utf16).iter())
        .map(|&unit| format!(r"\\+u{}", build_hex_pattern(unit.into(), 4)));
    let percent = (character.encode_utf8(&mut utf8).bytes())
        .map(|byte| format!("%(?:25)*{}", build_hex_pattern(byte.into(), 2)));
    let entity_name = match ENTITY_NAMES.iter().find(|(named, _)| *named == character) {
        Some((_, name)) => format!("|{name}"),
        // Latin-1, such as `&eacute;`. The neighbouring characters make the match specific.
        None if matches!(character, '\u{a0}'..='\u{ff}') => "|[A-Za-z][A-Za-z0-9]+".into(),
        None => String::new(),
    };
    let hex = build_hex_pattern(code_point, 1);
    let entity = format!("{ENTITY_START}(?:#0*{code_point}|#[xX]0*{hex}{entity_name});");
    // Longer spellings come first, so that a final `&`, `%` or `\` takes its whole escape.
    let mut spellings = vec![entity, json.collect(), percent.collect()];
    match character {
        ' ' => spellings.push(build_char_pattern('+')),
        '\n' => spellings.push(r"\\+n".into()),
        '\r' => spellings.push(r"\\+r".into()),
        '\t' => spellings.push(r"\\+t".into()),
        '\u{8}' => spellings.push(r"\\+b".into()),
        '\u{c}' => spellings.push(r"\\+f".into()),
        _ if character.is_ascii_punctuation() => spellings.push(format!(r"\\+{literal}")),
        _ => {}
    }
    format!("(?:{}|{literal})", spellings.join("|"))
}

/// Matches `number` as at least `width` hexadecimal digits of either case.
fn build_hex_pattern(number: u32, width: usize) -> String {
    let build_digit_pattern = |digit: char| match digit.is_ascii_digit() {
        true => digit.to_string(),
        false => format!("[{digit}{}]", digit.to_ascii_uppercase()),
    };
    format!("{number:0width$x}").chars().map(build_digit_pattern).collect()
}

/// Matches `value` inside base64 of either alphabet, `offset` bytes into a group of three.
fn build_base64_pattern(value: &str, offset: usize) -> String {
    let [plus, slash] = [['+', '-'], ['/', '_']]
        .map(|digits| format!("(?:{})", digits.map(build_char_pattern).join("|")));
    let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
    // The digits outside this range also have bits of the bytes before and after `value`.
    let (start, end) = ((offset * 8).div_ceil(6), (offset + value.len()) * 8 / 6);
    let shared_digit = format!("(?:[A-Za-z0-9]|{plus}|{slash})?");
    let mut pattern = if offset > 0 { shared_digit.clone() } else { String::new() };
    for (index, digit) in encoded.char_indices().take(end).skip(start) {
        if index > start && index % 4 == 0 {
            pattern += LINE_BREAK;
        }
        match digit {
            '+' => pattern += &plus,
            '/' => pattern += &slash,
            _ => pattern.push(digit),
        }
    }
    if end < encoded.len() {
        pattern += &format!("{shared_digit}{}{{0,2}}", build_char_pattern('='));
    }
    pattern
}
