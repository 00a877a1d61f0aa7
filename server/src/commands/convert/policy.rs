//! The ppolicy overlay, whose settings are in an entry of the directory and not in the config.

use super::draft::{Draft, count, duration};
use super::notes::Origin;
use super::original::Original;

const TABLE: &str = "password_policy";
const MAX_HISTORY: u64 = 50;

/// Gives whether users may change their own passwords.
pub fn convert(original: &Original<'_>, draft: &mut Draft) -> bool {
    let notes = original.notes;
    if original.is_on("lastbind") {
        draft.set(TABLE, "last_login", true);
    }
    let Some(overlay) = original.overlay("ppolicy") else { return true };
    let named = original.last("ppolicydefault");
    let origin = &named.unwrap_or(overlay).origin;
    let Some(data) = &original.data else {
        let mend = "convert again with --data and the output of slapcat, or write [password_policy]";
        notes.unenforced(origin, format_args!("the password policy is in an entry, and is not carried over; {mend}"));
        return true;
    };
    let default = named.and_then(|named| original.dn(named).ok());
    for (dn, origin) in data.own_policies.iter().filter(|(dn, _)| Some(*dn) != default.as_ref()) {
        notes.unenforced(origin, format_args!("the policy {dn}: one [password_policy] covers every account"));
    }
    let Some(default) = default else { return true };
    let Some(entry) = data.policies.get(&default) else {
        notes.unenforced(origin, format_args!("the data has no policy {default}; write [password_policy]"));
        return true;
    };

    let name = |description| original.schema.attribute(description).map_or("", |kind| kind.name.as_str());
    let values = || entry.values().map(|it| (name(it.description), String::from_utf8_lossy(it.bytes), it.line));
    let text =
        |wanted: &str| values().find(|(name, ..)| *name == wanted).map(|(_, text, _)| text.trim().to_uppercase());
    let number = |name| text(name).and_then(|text| text.parse::<u64>().ok()).filter(|&number| number > 0);
    let is_on = |name| text(name).is_some_and(|text| text == "TRUE");
    if let Some(failures) = number("pwdMaxFailure").filter(|_| is_on("pwdLockout")) {
        draft.set(TABLE, "max_failures", count(failures));
        if let Some(seconds) = number("pwdLockoutDuration") {
            draft.set(TABLE, "lockout", duration(seconds));
        }
    }
    if let Some(length) = number("pwdCheckQuality").and(number("pwdMinLength")) {
        draft.set(TABLE, "min_length", count(length));
    }
    if let Some(passwords) = number("pwdInHistory") {
        draft.set(TABLE, "history", count(passwords.min(MAX_HISTORY)));
    }
    if let Some(seconds) = number("pwdMaxAge") {
        draft.set(TABLE, "max_age", duration(seconds));
        if let Some(seconds) = number("pwdExpireWarning") {
            draft.set(TABLE, "expiry_warning", duration(seconds));
        }
    }
    if is_on("pwdMustChange") {
        draft.set(TABLE, "must_change", true);
    }

    for (name, text, line) in values().filter(|(_, text, _)| !["0", "FALSE"].contains(&text.trim())) {
        let origin = Origin::new(&data.file, line);
        let missing = format_args!("{name}: dirmesh has no such rule");
        match name {
            "pwdInHistory" if text.trim().parse().is_ok_and(|passwords: u64| passwords > MAX_HISTORY) => {
                notes.unenforced(&origin, format_args!("{name}: dirmesh keeps at most {MAX_HISTORY}"));
            }
            "pwdMinAge" | "pwdMaxLength" | "pwdSafeModify" | "pwdMaxIdle" | "pwdMinDelay" | "pwdMaxDelay"
            | "pwdCheckModule" | "pwdUseCheckModule" => notes.unenforced(&origin, missing),
            "pwdGraceAuthNLimit" | "pwdGraceExpiry" => notes.lost(&origin, format_args!("{name}; see `grace`")),
            "pwdFailureCountInterval" => {
                notes.lost(&origin, format_args!("{name}: failures count until a bind succeeds"))
            }
            _ => {}
        }
    }
    text("pwdAllowUserChange").is_none_or(|text| text != "FALSE")
}
