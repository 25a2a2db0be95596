//! The files that a roofline is written as.

use crate::{Error, csv_text::cell};
use picojoule_store::Destination;
use picojoule_types::roofline::{Point, Roofline};
use std::{path::PathBuf, str::FromStr};

const KIND: &str = "a roofline";
const HEADER: &str = "file,launch,kernel,grid,block,precision,level,flop_per_s,flop_per_byte,byte_per_s,peak_flop_per_s,\
                      peak_byte_per_s,ridge_flop_per_byte,share_of_roof,time_s,estimated_flop_per_joule,limited_by,\
                      predicted,table_origin\n";

#[derive(Clone, Debug)]
pub enum Output {
    Svg(PathBuf),
    Html(PathBuf),
    Csv(PathBuf),
    Json(PathBuf),
}

impl FromStr for Output {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "svg" => Ok(Self::Svg(text.into())),
            "html" => Ok(Self::Html(text.into())),
            "csv" => Ok(Self::Csv(text.into())),
            "json" => Ok(Self::Json(text.into())),
            _ => Err("end the name in .svg, .html, .csv or .json"),
        }
    }
}

fn csv(roofline: &Roofline) -> String {
    let origin = roofline.table_origin.map(|origin| format!("{origin:?}").to_lowercase()).unwrap_or_default();
    let row = |it: &Point| {
        let [file, kernel, grid, block, precision] =
            [&it.file, &it.kernel, &it.grid, &it.block, &it.precision].map(|text| cell(text));
        let known = [it.flop_per_s, it.flop_per_byte, it.byte_per_s].map(Some);
        let others = [
            it.peak_flop_per_s,
            it.peak_byte_per_s,
            it.ridge_flop_per_byte,
            it.share_of_roof,
            it.time_s,
            it.estimated_flop_per_joule,
        ];
        let numbers: Vec<String> =
            known.iter().chain(&others).map(|it| it.map(|it| it.to_string()).unwrap_or_default()).collect();
        let (Point { launch, level, predicted, .. }, limit) = (it, cell(it.limited_by.as_deref().unwrap_or_default()));
        format!(
            "{file},{launch},{kernel},{grid},{block},{precision},{level},{},{limit},{predicted},{origin}\n",
            numbers.join(",")
        )
    };
    std::iter::once(HEADER.to_owned()).chain(roofline.points.iter().map(row)).collect()
}

impl Output {
    pub fn path(&self) -> &PathBuf {
        let (Self::Svg(path) | Self::Html(path) | Self::Csv(path) | Self::Json(path)) = self;
        path
    }

    pub(super) fn check(&self, force: bool) -> Result<(), Error> {
        Ok(Destination { path: self.path().clone(), force }.check(KIND)?)
    }

    pub(super) fn write(&self, roofline: &Roofline, force: bool) -> Result<(), Error> {
        let out = Destination { path: self.path().clone(), force };
        Ok(match self {
            Self::Svg(_) => out.write(KIND, &picojoule_report::roofline_picture(roofline)),
            Self::Html(_) => out.write(KIND, &picojoule_report::roofline_page(roofline)),
            Self::Csv(_) => out.write(KIND, &csv(roofline)),
            Self::Json(_) => out.write_json(KIND, roofline),
        }?)
    }
}
