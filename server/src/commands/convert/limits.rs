//! The limits on searches and connections.

use schema::Dn;
use toml_edit::{Array, Table, value};

use super::access::{self, Term};
use super::draft::{Draft, count, duration};
use super::notes::Result;
use super::original::Original;
use super::slapd::Directive;

const NONE: u64 = u64::MAX;
const SIZE: usize = 0;
const TIME: usize = 1;
/// Entries of all pages together.
const TOTAL: usize = 2;
/// Entries of the refresh of a sync search, which slapd ends at the size limit.
const SYNC: usize = 3;

/// Entries and seconds.
#[derive(Clone, Copy)]
struct Limits {
    soft: [u64; 2],
    /// Absent where it is the soft one.
    hard: [Option<u64>; 2],
    /// Absent where it is the hard size limit.
    paged_total: Option<u64>,
}

enum Whom {
    Account(Dn),
    /// As a config names it.
    Group(String),
    Anonymous,
    Users,
    Others,
}

pub fn convert(original: &Original<'_>, draft: &mut Draft) -> Result<()> {
    let (notes, mut origin) = (original.notes, &original.database.head.origin);
    let mut general = Limits { soft: [500, 3600], hard: [None; 2], paged_total: None };
    for (name, key) in [("timelimit", "time"), ("sizelimit", "size")] {
        for directive in original.all(name) {
            origin = &directive.origin;
            for word in &directive.words {
                general.change(
                    original,
                    directive,
                    &if word.contains('=') { word.clone() } else { format!("{key}={word}") },
                )?;
            }
        }
    }
    let mut selected = Vec::new();
    for directive in original.all("limits") {
        let mut limits = general;
        directive.words.iter().skip(1).try_for_each(|word| limits.change(original, directive, word))?;
        selected.push((directive, whom(original, directive.value()), limits));
    }

    // dirmesh has one limit for all, and can only raise it for some.
    let has = |wanted: fn(&Whom) -> bool| selected.iter().any(|(_, whom, _)| wanted(whom));
    let is_general_used = !(has(|whom| matches!(whom, Whom::Users)) && has(|whom| matches!(whom, Whom::Anonymous)));
    let all = selected.iter().map(|(_, _, limits)| *limits).chain(Some(general).filter(|_| is_general_used));
    let base = all.fold([NONE; 4], |base, limits| lower(base, limits.lowest()));
    draft.set("limits", "search_size", count(base[SIZE].max(1)));
    draft.set("limits", "search_time", duration(base[TIME].max(1)));
    if base[TOTAL] != NONE {
        draft.set("limits", "search_total", count(base[TOTAL]));
    }
    if base[SYNC] != base[TOTAL] {
        draft.set("limits", "sync_total", count(base[SYNC]));
    }
    if base[SIZE] == 0 {
        notes.unenforced(origin, "a size limit of 0: a search returns at least one entry; refuse it by an access rule");
    }
    if is_general_used && general.lowest() != base {
        notes.lost(origin, "the lowest of the `limits` holds for all; raise it for some in [[limits.raised]]");
    }
    for (at, (directive, whom, limits)) in selected.iter().enumerate().filter(|(_, it)| it.2.lowest() != base) {
        // The first that fits a client counts in slapd, and the highest in dirmesh.
        let earlier = selected[..at].iter().filter(|(_, other, _)| whom.may_meet(other));
        let raised = earlier.fold(limits.lowest(), |raised, (_, _, other)| lower(raised, other.lowest()));
        let (key, name) = match whom {
            Whom::Account(dn) => ("accounts", dn.text()),
            Whom::Group(group) => ("groups", group.as_str()),
            _ => {
                let cause = "limits are raised only for one DN, or a static group in the suffix";
                notes.lost(&directive.origin, format_args!("`{}`: {cause}", directive.value()));
                continue;
            }
        };
        if raised != limits.lowest() {
            notes.lost(&directive.origin, "an earlier, lower limit may fit the same clients, so that one holds");
        }
        let mut table = Table::new();
        table[key] = value(Array::from_iter([name]));
        table["search_size"] = value(count(raised[SIZE].max(1)));
        if raised[TOTAL] > base[TOTAL] {
            table["search_total"] = value(count(raised[TOTAL]));
        }
        if raised[SYNC] > base[SYNC] || raised[TOTAL] > base[TOTAL] {
            table["sync_total"] = value(count(raised[SYNC]));
        }
        table["search_time"] = value(duration(raised[TIME].max(1)));
        draft.append("limits", "raised", table);
    }
    connections(original, draft)
}

fn connections(original: &Original<'_>, draft: &mut Draft) -> Result<()> {
    let number = |name| original.last(name).map(Directive::number).transpose();
    for (name, key) in [("idletimeout", "idle_time"), ("writetimeout", "stall_time")] {
        if let Some(seconds) = number(name)?.filter(|&seconds| seconds > 0) {
            draft.set("limits", key, duration(seconds));
        }
    }
    let bytes = |name| Ok(number(name)?.map(|bytes| count(bytes.clamp(1 << 10, 1 << 30))));
    let (before_bind, after_bind): (Option<i64>, Option<i64>) =
        (bytes("sockbufmaxincoming")?, bytes("sockbufmaxincomingauth")?);
    if let Some(bytes) = after_bind {
        draft.set("limits", "message_size", bytes);
    }
    if let Some(bytes) = before_bind {
        draft.set("limits", "message_size_before_bind", bytes.min(after_bind.unwrap_or(64 << 20)));
    }
    Ok(())
}

impl Limits {
    fn change(&mut self, original: &Original<'_>, directive: &Directive, word: &str) -> Result<()> {
        let Term { key, style, value, .. } = Term::parse(word);
        let wrong = || directive.origin.fault(format_args!("`{word}` is not a limit; write one such as size=500"));
        let at = ["size", "time"].iter().position(|known| *known == key).ok_or_else(wrong)?;
        let value = value.to_ascii_lowercase();
        let number = if ["unlimited", "none", "-1"].contains(&&*value) { Some(NONE) } else { value.parse().ok() };
        // No time at all is slapd's way to say no limit.
        let number = number.map(|number| if number == 0 && at == TIME { NONE } else { number });
        match style.as_str() {
            "" => (self.soft[at], self.hard[at]) = (number.ok_or_else(wrong)?, None),
            "soft" => self.soft[at] = number.ok_or_else(wrong)?,
            "hard" if value == "soft" || value == "0" => self.hard[at] = None,
            "hard" => {
                self.hard[at] = Some(number.ok_or_else(wrong)?);
                if self.hard[at] > Some(self.soft[at]) {
                    original
                        .notes
                        .lost(&directive.origin, format_args!("`{word}`: the soft limit holds for every search"));
                }
            }
            "prtotal" if value == "hard" || value == "0" => self.paged_total = None,
            "prtotal" if value == "disabled" => self.paged_total = Some(0),
            "prtotal" => self.paged_total = Some(number.ok_or_else(wrong)?),
            _ if number == Some(NONE) => {}
            _ => original.notes.unenforced(&directive.origin, format_args!("`{word}`: dirmesh has no such limit")),
        }
        Ok(())
    }

    fn hard_size(&self) -> u64 {
        self.hard[SIZE].unwrap_or(self.soft[SIZE])
    }

    fn lowest(&self) -> [u64; 4] {
        let of = |at: usize| self.soft[at].min(self.hard[at].unwrap_or(NONE));
        [of(SIZE), of(TIME), self.paged_total.unwrap_or(self.hard_size()), self.hard_size()]
    }
}

fn lower(one: [u64; 4], other: [u64; 4]) -> [u64; 4] {
    [SIZE, TIME, TOTAL, SYNC].map(|at| one[at].min(other[at]))
}

fn whom(original: &Original<'_>, selector: &str) -> Whom {
    let term = Term::parse(selector);
    match (term.key.as_str(), term.style.strip_prefix("self").unwrap_or(&term.style).trim_start_matches('.')) {
        ("anonymous", _) | ("dn", "anonymous") => Whom::Anonymous,
        ("users", _) => Whom::Users,
        ("dn", "" | "exact" | "base") => {
            original.parse_dn(&term.value).filter(|dn| !dn.is_root()).map_or(Whom::Others, Whom::Account)
        }
        ("group", _) => access::group(original, &term).map_or(Whom::Others, Whom::Group),
        _ => Whom::Others,
    }
}

impl Whom {
    /// For an account or a group.
    fn may_meet(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Account(one), Self::Account(other)) => one == other,
            (_, other) => !matches!(other, Self::Anonymous),
        }
    }
}
