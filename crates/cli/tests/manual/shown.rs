//! Holds the output that a page shows against the real one.

/// A line that stands for any number of lines.
const CUT: &str = "...";
/// The last digits depend on the processor's matrix kernels.
const TOLERANCE: f64 = 0.02;

/// A word without its digits, which is what stays when only a figure changes.
fn shape(word: &str) -> String {
    word.chars().filter(|c| !c.is_ascii_digit() && !['.', ',', '-', '+'].contains(c)).collect()
}

pub fn has_same_shape(shown: &str, real: &str) -> bool {
    shown.split_whitespace().map(shape).eq(real.split_whitespace().map(shape))
}

/// The lines of `real` that stand where `shown` has its own, with the same cuts. `None` if they cannot be found.
pub fn excerpt<'t>(shown: &[&str], real: &'t str) -> Option<Vec<&'t str>> {
    let real: Vec<&str> = real.lines().map(str::trim_end).collect();
    let pieces: Vec<&[&str]> = shown.split(|line| *line == CUT).collect();
    let mut rest = &real[..];
    let mut lines = Vec::new();
    for (at, piece) in pieces.iter().enumerate() {
        if at > 0 {
            lines.push(CUT);
            let Some(first) = piece.first() else { continue };
            let same = rest.iter().position(|line| is_same_line(first, line));
            rest = &rest[same.or(rest.iter().position(|line| has_same_shape(first, line)))?..];
        }
        let length = if at + 1 == pieces.len() { rest.len() } else { piece.len() };
        let (own, later) = rest.split_at_checked(length)?;
        lines.extend(own);
        rest = later;
    }
    Some(lines)
}

/// The number in a word such as `(12.5,` or `±3.1`, and one unit of its last decimal.
fn number(word: &str) -> Option<[f64; 2]> {
    let digits = word.trim_matches(|c: char| "(),:;%±".contains(c)).trim_end_matches('.');
    let unit = digits.split_once('.').map_or(0.0, |(_, decimals)| 0.1_f64.powi(decimals.len() as i32));
    Some([digits.parse().ok()?, unit])
}

fn is_date(word: &str) -> bool {
    word.split_once('-').is_some_and(|(year, _)| year.len() == 4 && year.parse::<u32>().is_ok())
}

fn is_same_word(shown: &str, real: &str) -> bool {
    if let (Some([shown, unit]), Some([real, _])) = (number(shown), number(real)) {
        return (shown - real).abs() <= 1.5 * unit + TOLERANCE * real.abs();
    }
    shown == real || is_date(shown) && is_date(real)
}

fn is_same_line(shown: &str, real: &str) -> bool {
    let [shown, real] = [shown, real].map(|line| line.split_whitespace().collect::<Vec<_>>());
    shown.len() == real.len() && shown.iter().zip(real).all(|(shown, real)| is_same_word(shown, real))
}

/// Whether the words are the same, and the figures nearly so. Dates may differ.
pub fn is_same(shown: &[&str], excerpt: &[&str]) -> bool {
    shown.len() == excerpt.len() && shown.iter().zip(excerpt).all(|(shown, real)| is_same_line(shown, real))
}

#[test]
fn a_changed_word_figure_or_line_is_noticed() {
    let shown = ["Energy 60.1 mJ", "...", "done 2027-01-01"];
    let fits = |real: &str| excerpt(&shown, real).is_some_and(|lines| is_same(&shown, &lines));
    assert!(fits("Energy  60.2 mJ\nmore\ndone 2031-05-06\n"));
    assert!(!fits("Energy 66.0 mJ\nmore\ndone 2027-01-01\n"));
    assert!(!fits("Energy 60.1 J\nmore\ndone 2027-01-01\n"));
    assert!(!fits("Energy 60.1 mJ\nmore\n"));
    assert!(!fits("Energy 60.1 mJ\ndone 2027-01-01\nwarning\n"));
}
