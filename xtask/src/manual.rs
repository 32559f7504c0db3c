//! Reads the README and the pages under `docs/`.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};

/// A table's cells as plain text, but for the backticks of code.
#[derive(Debug)]
pub struct Table {
    /// The heading that it stands under.
    pub section: String,
    /// Its header, and then its rows.
    pub rows: Vec<Vec<String>>,
}

fn events(page: &str) -> impl Iterator<Item = Event<'_>> {
    TextMergeStream::new(Parser::new_ext(page, Options::ENABLE_TABLES))
}

/// The code of a page's first sample in Rust.
pub fn first_sample(page: &str) -> Option<String> {
    let mut events = events(page);
    events.find(|event| {
        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) if language.starts_with("rust"))
    })?;
    match events.next()? {
        Event::Text(code) => Some(code.into_string()),
        _ => None,
    }
}

pub fn tables(page: &str) -> Vec<Table> {
    let (mut tables, mut rows, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    let (mut section, mut text) = (String::new(), String::new());
    for event in events(page) {
        match event {
            Event::Start(Tag::Heading { .. } | Tag::TableCell) => text.clear(),
            Event::Text(words) => text += &words,
            Event::Code(code) => text += &format!("`{code}`"),
            Event::End(TagEnd::Heading(_)) => section = text.clone(),
            Event::End(TagEnd::TableCell) => cells.push(text.clone()),
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => rows.push(cells.split_off(0)),
            Event::End(TagEnd::Table) => {
                tables.push(Table { section: section.clone(), rows: rows.split_off(0) });
            }
            _ => {}
        }
    }
    tables
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::Result;
    use std::path::PathBuf;

    /// The path and the text of each page.
    fn pages() -> Result<Vec<(PathBuf, String)>> {
        let shell = crate::shell()?;
        let mut paths = shell.read_dir("docs")?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
        paths.push(shell.current_dir().join("README.md"));
        paths.into_iter().map(|path| Ok((path.clone(), shell.read_file(path)?))).collect()
    }

    /// What GitHub calls each heading of a page in a link.
    fn anchors(page: &str) -> impl Iterator<Item = String> {
        page.lines().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
        })
    }

    #[test]
    fn every_link_leads_to_a_file_and_a_heading_in_it() -> Result<()> {
        let mut broken = Vec::new();
        for (path, page) in pages()? {
            for event in events(&page) {
                let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                else {
                    continue;
                };
                let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
                let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
                let arrives = std::fs::read_to_string(target)
                    .is_ok_and(|text| anchor.is_empty() || anchors(&text).any(|it| it == anchor));
                if !arrives && !file.starts_with("https://") {
                    broken.push(format!("{}: {dest_url}", path.display()));
                }
            }
        }
        assert_eq!(broken, [""; 0]);
        Ok(())
    }

    #[test]
    fn every_page_with_a_sample_in_rust_is_compiled() -> Result<()> {
        let doctested = include_str!("../../src/manual.rs").lines();
        let mut compiled: Vec<_> = doctested.map(|line| line.trim_matches([' ', ','])).collect();
        // The firmware's sample is left to `package`, and the README is the crate's front page.
        compiled.extend(["embedding", "README"]);
        for (path, page) in pages()? {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            assert!(
                first_sample(&page).is_none() || compiled.contains(&&*name),
                "add {name} to src/manual.rs"
            );
            let ignored = page.matches("```rust,ignore").count();
            assert_eq!(ignored, usize::from(name == "embedding"), "{name} ignores a sample");
        }
        Ok(())
    }
}
