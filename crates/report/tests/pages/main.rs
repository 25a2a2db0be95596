//! Every page and picture, with usual, empty and odd input.

#![cfg(test)]

mod browser;
mod samples;

use picojoule_report::*;
use picojoule_types::prediction::Prediction;
use picojoule_types::roofline::Roofline;
use picojoule_types::validation::Validation;
use picojoule_types::{Origin, Warning};
use roxmltree::Document;
use samples::Samples;

const ODD_NAME: &str = "<odd a='1' b=\"2\">&odd;]]></svg></script>\0\u{1}\u{1b}\r\u{85}\u{ffff}µ核";

fn all_outputs(samples: &Samples) -> Vec<(&'static str, String)> {
    [samples.pages(), samples.pictures()].concat()
}

/// Parsing fails the test unless each is well-formed XML.
fn pictures_in(markup: &str) -> Vec<Document<'_>> {
    let mut pictures = Vec::new();
    for (start, _) in markup.match_indices("<svg") {
        let length = markup[start..].find("</svg>").unwrap() + "</svg>".len();
        pictures.push(Document::parse(&markup[start..start + length]).unwrap());
    }
    pictures
}

fn texts<'a>(picture: &'a Document) -> Vec<&'a str> {
    picture.descendants().filter(|node| node.has_tag_name("text")).filter_map(|node| node.text()).collect()
}

fn assert_drawable(kind: &str, markup: &str) {
    for picture in pictures_in(markup) {
        for attribute in picture.descendants().flat_map(|node| node.attributes()) {
            let value = attribute.value();
            assert!(!value.contains("NaN"), "{kind}: {attribute:?}");
            assert!(!value.contains("inf"), "{kind}: {attribute:?}");
        }
    }
}

#[test]
fn users_text_stays_text() {
    for (kind, markup) in all_outputs(&Samples::new(ODD_NAME, 2.0, 3)) {
        assert!(markup.contains("&lt;odd a=&#39;1&#39; b=&quot;2&quot;&gt;&amp;odd;"), "{kind}");
        assert!(!markup.to_lowercase().contains("<odd"), "{kind}");
        assert!(!markup.contains(|character: char| character.is_control() && character != '\n'), "{kind}");
        assert_eq!(markup.matches("</script>").count(), markup.matches("<script>").count(), "{kind}");
        assert_drawable(kind, &markup);
    }
}

#[test]
fn no_template_turns_escaping_off() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/templates")).unwrap() {
        let path = entry.unwrap().path();
        let source = std::fs::read_to_string(&path).unwrap().replace(' ', "");
        assert!(!source.contains("|safe"), "{path:?}");
    }
}

#[test]
fn pages_need_no_other_file() {
    for (kind, page) in Samples::new("name", 2.0, 3).pages() {
        assert!(page.starts_with("<!doctype html>"), "{kind}");
        assert!(page.contains("default-src 'none'"), "{kind}");
        assert!(!page.contains("src="), "{kind}");
        assert_eq!(page.matches("href=").count(), page.matches("href=\"#").count(), "{kind}");
        for link in page.split("href=\"#").skip(1) {
            let (anchor, _) = link.split_once('"').unwrap();
            assert!(page.contains(&format!("id=\"{anchor}\"")), "{kind}: {anchor}");
        }
    }
}

#[test]
fn pictures_are_svg_files() {
    for (kind, picture) in Samples::new("name", 2.0, 3).pictures() {
        assert!(picture.starts_with("<svg"), "{kind}");
        let document = Document::parse(&picture).unwrap();
        assert!(document.root_element().has_tag_name(("http://www.w3.org/2000/svg", "svg")), "{kind}");
    }
}

#[test]
fn empty_results_make_whole_pages() {
    let mut outputs = all_outputs(&Samples::new("", 1.0, 0));
    outputs.push(("prediction", prediction_page(&Prediction::default())));
    outputs.push(("validation", validation_page(&Validation::default())));
    outputs.push(("roofline", roofline_page(&Roofline::default())));
    for (kind, markup) in outputs {
        assert!(markup.ends_with(if kind.ends_with(".svg") { "</svg>\n" } else { "</html>\n" }), "{kind}");
        assert_drawable(kind, &markup);
    }
}

#[test]
fn odd_numbers_never_reach_a_coordinate() {
    for value in [0.0, -3.0, 1e-300, 1e-30, 1e30, 1e99, f64::MAX, f64::INFINITY, f64::NAN] {
        for count in [1, 3] {
            for (kind, markup) in all_outputs(&Samples::new("name", value, count)) {
                assert_drawable(&format!("{kind} of {value:e}"), &markup);
            }
        }
    }
}

#[test]
fn a_logarithmic_plot_is_labelled_at_round_numbers() {
    let page = validation_page(&Samples::new("family", 0.0017, 7).validation());
    let pictures = pictures_in(&page);
    let labels = &texts(&pictures[0])[7..];
    assert_eq!(labels, ["2", "5", "10", "Measured, ms", "2", "5", "10", "Predicted, ms"]);
}

#[test]
fn a_row_shows_its_figures_and_sorts_by_all_their_digits() {
    let page = table_page(&Samples::new("add", 12.345, 1).table());
    assert!(page.contains(r#"<td data-key="1.234500e1">12.3</td> <td data-key="1.111050e1">11.1 to 13.6</td>"#));
    assert!(page.contains(r#"<td class="text flag">below-resolution, ok: add1</td>"#));
    assert!(page.contains("<title>add1: 12.3 (11.1 to 13.6)</title>"));
    assert!(page.contains("<td>1536 KiB</td>"));
}

#[test]
fn a_comparison_is_simulated_if_either_side_is() {
    let real = Samples::new("name", 2.0, 1).comparison();
    assert!(!comparison_page(&real).contains("SIMULATED"));
    let mut mixed = [real.clone(), real];
    mixed[0].a.origin = Origin::Simulated;
    mixed[1].b.origin = Origin::Simulated;
    for comparison in mixed {
        assert!(comparison_page(&comparison).contains("SIMULATED"));
        assert!(comparison_picture(&comparison).contains("B over A (simulated)"));
    }
}

#[test]
fn the_roofline_picture_carries_grave_warnings_by_their_code() {
    let mut roofline = Samples::new("name", 2.0, 0).roofline();
    roofline.warnings.add(Warning { code: "other".into(), text: "SIMULATED, in another sense".into() });
    let grave = ["simulated-table", "not-the-tables-gpu", "roofs-of-another-architecture"];
    for code in grave {
        roofline.warnings.add(Warning { code: code.into(), text: format!("about {code}") });
    }
    let picture = roofline_picture(&roofline);
    assert!(grave.iter().all(|code| picture.contains(&format!("about {code}"))));
    assert!(!picture.contains("another sense"));
    assert!(roofline_page(&roofline).contains("another sense"));
}

#[test]
fn unknown_quantities_are_grouped_by_their_reason() {
    let mut readings = Samples::new("reading", 2.0, 3).agreement().readings;
    for reading in &mut readings {
        reading.rise_ms = Err("no step".into());
    }
    for reading in &mut readings[1..] {
        reading.window_ms = Err("too slow".into());
        reading.lag_ms = Err("too slow".into());
    }
    assert_eq!(
        describe_unknowns(&readings),
        ["Could not find the rise: no step.", "Could not find the window and the lag of reading2, reading3: too slow."]
    );
}

#[test]
fn a_long_list_says_how_much_it_leaves_out() {
    assert!(prediction_page(&Samples::new("name", 2.0, 103).prediction()).contains("3 smaller ones are left out"));
    let page = roofline_page(&Samples::new("name", 2.0, 302).roofline());
    assert!(page.contains("2 more rows are in the CSV"));
    assert!(page.contains("Faint marks: 290 more kernels"));
}
