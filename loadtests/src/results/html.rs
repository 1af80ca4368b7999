//! `report.html`: the tables and their plots, in one file that needs no script and no network.

use std::fmt::Write;

use anyhow::Result;

use super::plot::{COLOURS, Plot};
use super::{Report, Table};

const STYLE: &str = include_str!("report.css");

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub(super) fn page(report: &Report) -> Result<String> {
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>berth bench</title>\n<style>\n{STYLE}</style>\n<h1>berth bench</h1>\n"
    );
    let tools: Vec<_> = report.versions.values().map(String::as_str).collect();
    writeln!(
        page,
        "<p class=\"about\">{}<br>{}<br>{}</p>",
        escape(&report.machine.to_string()),
        escape(&tools.join(" · ")),
        report.started
    )?;
    for (suite, tables) in &report.suites {
        for table in tables {
            writeln!(page, "<section>\n<h2>{} <code>{suite}</code></h2>", escape(&table.title))?;
            figures(table, &mut page)?;
            page += "<div class=\"plots\">\n";
            table.plots.iter().try_for_each(|plot| figure(plot, &mut page))?;
            page += "</div>\n</section>\n";
        }
    }
    Ok(page + "</html>\n")
}

fn figures(table: &Table, page: &mut String) -> Result<()> {
    *page += "<div class=\"wide\"><table>\n";
    let lines = table.lines();
    for (index, line) in lines.iter().enumerate() {
        let (tag, begins_group) =
            (if index == 0 { "th" } else { "td" }, index > 0 && line[0] != lines[index - 1][0]);
        *page += if begins_group { "<tr class=\"first\">" } else { "<tr>" };
        for (text, is_text) in line {
            // A long name may wrap.
            let text = if index == 0 { escape(text).replace('_', " ") } else { escape(text) };
            let class = if *is_text { " class=\"text\"" } else { "" };
            write!(page, "<{tag}{class}>{text}</{tag}>")?;
        }
        *page += "</tr>\n";
    }
    *page += "</table></div>\n<ul class=\"notes\">\n";
    table.notes.iter().try_for_each(|note| writeln!(page, "<li>{}</li>", escape(note)))?;
    Ok(writeln!(page, "</ul>")?)
}

fn figure(plot: &Plot, page: &mut String) -> Result<()> {
    writeln!(
        page,
        "<figure>\n<figcaption>{}</figcaption>\n{}<ul class=\"legend\">",
        escape(plot.title()),
        plot.svg()?
    )?;
    for ((name, _), (red, green, blue)) in plot.lines().into_iter().zip(COLOURS.into_iter().cycle())
    {
        writeln!(page, "<li style=\"--line: rgb({red} {green} {blue})\">{}</li>", escape(name))?;
    }
    Ok(writeln!(page, "</ul>\n</figure>")?)
}
