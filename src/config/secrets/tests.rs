use base64::prelude::*;
use serde_json::json;

use super::names::classify_name;
use super::*;
use crate::Settings;

const SECRET: &str = "k3y/+ \"<é😀>\\?~&";

fn build_secrets(credential: &str) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.add_credential(credential);
    secrets
}

#[test]
fn each_encoding_is_masked() {
    let secrets = build_secrets(SECRET);
    let escape_json = |text: &str| {
        let quoted = json!(text).to_string();
        quoted[1..quoted.len() - 1].replace('/', "\\/")
    };
    let form: String = url::form_urlencoded::byte_serialize(SECRET.as_bytes()).collect();
    for encoded in [
        SECRET.to_owned(),
        escape_json(SECRET),
        escape_json(&escape_json(&escape_json(SECRET))),
        SECRET.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
        SECRET.encode_utf16().map(|unit| format!("\\\\u{unit:04X}")).collect(),
        SECRET.bytes().map(|byte| format!("%{byte:02x}")).collect(),
        form.replace("%2F", "/"),
        form.replace('%', "%25").replace('+', "%2B"),
        SECRET.chars().map(|c| format!("&#{:03};", u32::from(c))).collect(),
        SECRET.chars().map(|c| format!("\\u0026#x{:X};", u32::from(c))).collect(),
        "k3y&sol;&plus; &quot;&lt;&eacute;😀&gt;\\?~&amp;".into(),
        BASE64_STANDARD.encode(SECRET),
        BASE64_URL_SAFE_NO_PAD.encode(SECRET),
        BASE64_STANDARD.encode(SECRET).replace('/', "%2F").replace('=', "%3d"),
    ] {
        assert_eq!(secrets.mask(&format!("({encoded})")), "(***)", "{encoded}");
    }
}

#[test]
fn base64_is_masked_at_each_offset_and_across_line_breaks() {
    let secret = "???>>>~~~".repeat(10);
    let secrets = build_secrets(&secret);
    for (prefix, expected) in [("", "***"), ("a", "Y***"), ("ab", "YW***"), ("abc", "YWJj***")] {
        for engine in [BASE64_STANDARD, BASE64_URL_SAFE] {
            let mut encoded = engine.encode(format!("{prefix}{secret}"));
            assert_eq!(secrets.mask(&encoded), expected);
            encoded.insert_str(76, "\r\n");
            assert_eq!(secrets.mask(&encoded), expected);
        }
    }
}

#[test]
fn a_long_multiline_secret_is_masked_with_its_punctuation_escaped() {
    let key = format!("-----BEGIN KEY-----\n{}-----END KEY-----", "MIIEv+Qa/09\n".repeat(200));
    let secrets = build_secrets(&key);
    assert_eq!(secrets.mask(&json!(key).to_string().replace('/', "\\/")), "\"***\"");
    let form: String = url::form_urlencoded::byte_serialize(key.as_bytes()).collect();
    assert_eq!(secrets.mask(&form), "***");
}

#[test]
fn json_changes_only_in_strings_that_contain_a_credential() {
    let mut secrets = build_secrets("123456");
    secrets.add_credential("nested");
    secrets.add_credential("1, 2, 3");
    for (json, expected) in [
        (r#"{"n":123456.0e0,  "s": "\u00e9\/"}"#, r#"{"n":123456.0e0,  "s": "\u00e9\/"}"#),
        (r#"[1, 2, 3, "\nested", "\\", "x123456"]"#, r#"[1, 2, 3, "\nested", "\\", "x***"]"#),
        (r#"{"123456": "\"\u006eested\""}"#, r#"{"***": "\"***\""}"#),
        (r#""\ud83d 123456""#, r#""\\ud83d ***""#),
    ] {
        assert_eq!(secrets.mask_json_result(json), expected);
    }
}

#[test]
fn no_truncation_point_exposes_part_of_a_secret() {
    let secrets = build_secrets("QRSTUVWXYZ");
    let text = format!("{0}QRSTUVWXYZ{0}", "é".repeat(100));
    for index in (0..=text.len()).filter(|&index| text.is_char_boundary(index)) {
        let head =
            secrets.mask_fragment(&text[..index], Truncation { at_start: false, at_end: true });
        let tail =
            secrets.mask_fragment(&text[index..], Truncation { at_start: true, at_end: false });
        assert!(!(head + &tail).contains(char::is_uppercase), "{index}");
    }
    let both_ends = Truncation { at_start: true, at_end: true };
    assert_eq!(secrets.mask_fragment(&text, both_ends), format!("{0}***{0}", "é".repeat(20)));
}

#[test]
fn names_distinguish_credentials_from_data() {
    let credentials = "Authorization X-Api-Key apiKey STRIPE_KEY PGPASSWORD MYSQL_PWD \
                       SECRET_KEY_BASE access_token API_KEY2 sig";
    for name in credentials.split(' ') {
        assert!(classify_name(name) == Some(Sensitivity::Credential), "{name}");
    }
    for name in "AUTHOR KEYSPACE keyword TOKEN_URL KEY_FILE SORT_KEY S3_KEY pageToken".split(' ') {
        assert!(classify_name(name) == Some(Sensitivity::Possible), "{name}");
    }
    assert!(classify_name("REGION").or(classify_name("PWD")).is_none());
}

#[test]
fn credentials_are_collected_from_every_table() {
    let settings: Settings = r#"
        database = "postgres://app:hidden/01@db/shop"
        web = { token = "hidden-02-0123456789", read_token = "hidden-03-0123456789" }
        redis = [{ url = "redis://:hidden%2F04@cache", key = "k", handler = "h" }]
        [handlers.call]
        http = "https://hidden-05-0123456789@api/?region=eu-west-1&key=order-{id}&api_key=hidden-06"
        headers.Authorization = "Basic bWU6aGlkZGVuLTA3"
        headers.Proxy-Authorization = 'Token token="hidden-08", realm="billing"'
        headers.Cookie = "language=english; session=hidden-09"
        [handlers.run]
        command = ["x", "--token=hidden-10", "--password", "hidden-11", "--key", "order_id", "X-Api-Key: hidden-12",
                   "--no-auth", "orders.csv", "postgres://reporting_service_user@db"]
        env = { PASSPHRASE = "hidden horse staple", A = "mysql://a:hidden-13@db", B = "postgres://postgres:postgres@db" }
    "#
    .parse()
    .unwrap();
    let mask = |text| settings.secrets.mask_text_result(text, Truncation::default());
    let credentials = "hidden/01,hidden-02-0123456789,hidden-03-0123456789,hidden/04,\
                       hidden-05-0123456789,hidden-06,hidden-07,hidden-08,hidden-09,hidden-10,\
                       hidden-11,hidden-12,hidden-13,hidden horse staple";
    assert_eq!(mask(credentials), ["***"; 14].join(","));
    let data = "eu-west-1 billing english order_id staple postgres order-1 orders.csv reporting_service_user";
    assert_eq!(mask(data), data);
}
