//! The status page's pictures, as inline SVG. Their colours are in `page.css`.

use std::f64::consts::TAU;
use std::fmt::{self, Write};

use super::history::{INTERVAL, SAMPLES, is_linked};
use super::markup::Text;
use crate::status::{Peer, Status, state_name};

/// How many `.series-N` colours the style sheet has.
const COLOURS: usize = 6;
const PLOT_WIDTH: f64 = 440.0;
const PLOT_HEIGHT: f64 = 100.0;

pub(super) struct Series {
    pub(super) name: String,
    /// Oldest first. An unknown value leaves a gap.
    pub(super) values: Vec<Option<f64>>,
}

/// This node, and the link to each peer that it pulls from.
pub(super) fn mesh(out: &mut String, status: &Status) -> fmt::Result {
    let count = status.peers.len();
    // Up to three peers fan out below the node. More surround it, on a ring that grows to keep their labels apart.
    let (radius, first, step) = match count {
        0..=3 => (230.0, TAU / 4.0 + TAU / 14.0 * (count as f64 - 1.0), -TAU / 7.0),
        _ => (200_f64.max(count as f64 * 30.0), -TAU / 4.0, TAU / count as f64),
    };
    let side = 2.0 * radius + 80.0;
    let (top, height) = if count <= 3 { (-50.0, radius + 100.0) } else { (-side / 2.0, side) };
    write!(out, r#"<svg id="mesh" role="img" aria-label="Links" viewBox="{} {top} {side} {height}">"#, -side / 2.0)?;
    for (place, peer) in status.peers.iter().enumerate() {
        let (sin, cos) = (first + step * place as f64).sin_cos();
        let (x, y, state) = (radius * cos, radius * sin, state_name(peer.state));
        write!(out, r#"<g class="link {state}"><title>{}</title>"#, Text(&peer.url))?;
        write!(out, r#"<line x2="{x:.0}" y2="{y:.0}"/>"#)?;
        write!(out, r#"<g transform="translate({:.0} {:.0})">"#, x * 0.56, y * 0.56)?;
        write!(out, r#"<rect x="-42" y="-21" width="84" height="42" rx="8"/>"#)?;
        write!(out, r#"<text class="state" y="-3">{state}</text><text y="13">lag {}</text></g>"#, lag(peer))?;
        server(out, (x, y), peer.server_id)?;
        out.push_str("</g>");
    }
    out.push_str(r#"<g class="self"><title>This node</title>"#);
    server(out, (0.0, 0.0), Some(status.server_id))?;
    out.write_str("</g></svg>")
}

fn server(out: &mut String, (x, y): (f64, f64), id: Option<u16>) -> fmt::Result {
    let id = id.map_or("?".into(), |id| id.to_string());
    write!(out, r#"<g transform="translate({x:.0} {y:.0})"><circle r="36"/>"#)?;
    write!(out, r#"<text y="-8">server</text><text class="id" y="16">{id}</text></g>"#)
}

pub(super) fn lag(peer: &Peer) -> String {
    if is_linked(peer) { format!("{:.1} s", peer.lag_seconds) } else { "unknown".into() }
}

/// Lines over time, with the present at the right edge.
pub(super) fn plot(out: &mut String, title: &'static str, all: &[Series]) -> fmt::Result {
    let top = round_up(all.iter().flat_map(|series| series.values.iter().flatten()).fold(1.0, |a, &b| b.max(a)));
    write!(out, r#"<section><h2>{title}</h2><svg class="plot" role="img" aria-label="{title}" "#)?;
    write!(out, r#"viewBox="-56 -10 {} {}">"#, PLOT_WIDTH + 62.0, PLOT_HEIGHT + 32.0)?;
    for share in [0.0, 0.5, 1.0] {
        let y = PLOT_HEIGHT * (1.0 - share);
        write!(
            out,
            r#"<line x2="{PLOT_WIDTH}" y1="{y}" y2="{y}"/><text x="-8" y="{}">{}</text>"#,
            y + 4.0,
            top * share
        )?;
    }
    let (below, minutes) = (PLOT_HEIGHT + 18.0, INTERVAL.as_secs() * SAMPLES as u64 / 60);
    write!(out, r#"<text class="start" y="{below}">{minutes} minutes ago</text>"#)?;
    write!(out, r#"<text x="{PLOT_WIDTH}" y="{below}">now</text>"#)?;
    for (number, series) in all.iter().enumerate() {
        write!(out, r#"<path class="series-{}" d=""#, number % COLOURS)?;
        trace(out, &series.values, top)?;
        out.push_str(r#""/>"#);
    }
    out.push_str(r#"</svg><p class="legend">"#);
    for (number, series) in all.iter().enumerate() {
        write!(out, r#"<span class="series-{}">{}</span> "#, number % COLOURS, Text(&series.name))?;
    }
    out.write_str("</p></section>")
}

fn trace(out: &mut String, values: &[Option<f64>], top: f64) -> fmt::Result {
    let mut drawing = false;
    for (age, value) in values.iter().rev().enumerate() {
        if let Some(value) = value {
            let (x, y) = (PLOT_WIDTH * (1.0 - age as f64 / (SAMPLES - 1) as f64), PLOT_HEIGHT * (1.0 - value / top));
            write!(out, "{}{x:.1} {y:.1}", if drawing { 'L' } else { 'M' })?;
        }
        drawing = value.is_some();
    }
    Ok(())
}

/// To 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10_f64.powi(value.log10() as i32);
    [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|&round| round >= value).unwrap_or(10.0 * power)
}
