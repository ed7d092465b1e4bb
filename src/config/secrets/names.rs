//! What the name of a header, variable, option or query parameter says about its value.

use super::Sensitivity;

/// Anywhere in a name, these are enough for errors and logs, where masking too much is harmless.
const SECRET_SUBSTRINGS: [&str; 6] = ["auth", "cookie", "key", "pass", "secret", "token"];
/// Credential words that may also end a compound, such as `PGPASSWORD`.
const CREDENTIAL_SUFFIXES: &str = "accesskey apikey appkey authentication authkey authorization \
    cookie credential credentials passcode passphrase passwd password privatekey secret secretkey \
    token";
/// Before `key`, these name data, as in `PARTITION_KEY`. `s` is what remains of `S3`.
const DATA_KEY_QUALIFIERS: &str = "cache foreign group idempotency issue object partition primary \
    project public redis routing row s shard sort";
/// Before `token`, these name a cursor, as in `pageToken`.
const DATA_TOKEN_QUALIFIERS: &str = "continuation next page";
/// As the last word, these describe a credential and do not hold it: `TOKEN_URL`, `KEY_FILE`.
const METADATA_WORDS: &str = "algorithm audience column dir directory domain enabled endpoint \
    field file format host id issuer lifetime method mode name path prefix provider realm region \
    scheme scope server service tenant timeout ttl type uri url user username version";

pub(super) fn classify_name(name: &str) -> Option<Sensitivity> {
    let lowercase = name.to_ascii_lowercase();
    if is_credential_name(name) {
        Some(Sensitivity::Credential)
    } else {
        let is_secret = SECRET_SUBSTRINGS.iter().any(|substring| lowercase.contains(substring));
        is_secret.then_some(Sensitivity::Possible)
    }
}

fn is_credential_name(name: &str) -> bool {
    let words = split_words(name);
    let is_listed = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    // `PWD` alone is the shell's working directory.
    if name == "PWD" || words.last().is_some_and(|word| is_listed(METADATA_WORDS, word)) {
        return false;
    }
    let previous_words = std::iter::once("").chain(words.iter().map(String::as_str));
    previous_words.zip(&words).any(|(previous_word, word)| match &**word {
        "key" => !is_listed(DATA_KEY_QUALIFIERS, previous_word),
        "token" => !is_listed(DATA_TOKEN_QUALIFIERS, previous_word),
        "auth" | "bearer" | "jwt" | "pass" | "pwd" | "sig" | "signature" => true,
        _ => CREDENTIAL_SUFFIXES.split(' ').any(|suffix| word.ends_with(suffix)),
    })
}

/// Splits `X-Api-Key`, `API_KEY2` and `apiKey` into lowercase words.
fn split_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in name.chars() {
        if previous.is_ascii_lowercase() && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
        previous = character;
    }
    let words = spaced.split(|character: char| !character.is_ascii_alphabetic());
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}
