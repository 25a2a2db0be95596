//! Every link leads somewhere, and every page and picture can be reached.

use crate::page::{Page, files_in, repository};
use std::path::{Path, PathBuf};

fn targets(page: &Page) -> Vec<&str> {
    let links = page.prose().into_iter().flat_map(|line| line.split("](").skip(1));
    links.filter_map(|rest| rest.split(')').next()).filter(|target| !target.contains("://")).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Page) -> Vec<String> {
    let mut anchors = Vec::new();
    for heading in page.prose().into_iter().filter(|line| line.starts_with('#')) {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        anchors.push(words.chars().filter(|c| c.is_alphanumeric() || ['-', '_'].contains(c)).collect());
    }
    anchors
}

/// The file that `target` names, if it exists.
fn file_of(page: &Page, target: &str) -> Option<PathBuf> {
    let own = repository().join(&page.path);
    match target.split('#').next()? {
        "" => Some(own),
        file => own.parent()?.join(file).canonicalize().ok(),
    }
}

fn leads_somewhere(page: &Page, target: &str) -> bool {
    let Some(file) = file_of(page, target) else { return false };
    let Some((_, anchor)) = target.split_once('#') else { return true };
    anchors(&Page::read(file)).iter().any(|own| own == anchor)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for target in targets(&page) {
            if !leads_somewhere(&page, target) {
                broken.push(format!("{}: {target}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

fn linked_files(page: &Page) -> Vec<PathBuf> {
    targets(page).into_iter().filter_map(|target| file_of(page, target)).collect()
}

#[test]
fn the_index_lists_every_page_and_some_page_shows_every_picture() {
    let index = Page::read("docs/README.md");
    let listed = linked_files(&index);
    let shown: Vec<PathBuf> = Page::all().iter().flat_map(linked_files).collect();
    for path in files_in(Path::new("docs")).into_iter().filter(|path| *path != index.path) {
        let linked = if path.starts_with("docs/pictures") { &shown } else { &listed };
        assert!(linked.contains(&repository().join(&path)), "nothing leads to {}", path.display());
    }
}
