//! One small table, saved in many ways.
#![cfg(test)]

use picojoule_tabular::{Heading, Quantity, Sheet, SheetError, TableWarning};
use std::io::Write;

const PLAIN: &str = "job,limit,time\na,100,1140.5\na,150,690\nb,250,600\n";
const TIMES_S: [f64; 3] = [1140.5, 690.0, 600.0];

fn parse(bytes: impl AsRef<[u8]>) -> Result<Sheet, SheetError> {
    let is_known = |heading: &Heading| heading.has_stem("limit") || heading.has_stem("time");
    Sheet::parse(bytes.as_ref(), "t.csv".as_ref(), &is_known)
}

fn times_s(sheet: &Sheet) -> Result<Vec<f64>, SheetError> {
    let column = sheet.headings.iter().position(|heading| heading.has_stem("time"));
    sheet.amounts(column.ok_or_else(|| sheet.lacks("time"))?, Quantity::Time)
}

fn problem(bytes: impl AsRef<[u8]>) -> String {
    parse(bytes).and_then(|sheet| times_s(&sheet)).unwrap_err().problem
}

#[test]
fn every_way_of_saving_gives_the_same_figures_and_no_warning() {
    let texts = [
        PLAIN.trim_end().to_owned(),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace('\n', ",\r\n") + ",,,\r\n\x1A",
        PLAIN.replace(',', ", "),
        PLAIN.replace(',', "   "),
        PLAIN.replace(',', "\t"),
        format!("sep=;\n{}", PLAIN.replace(',', ";").replace("1140.5", "1.140,5")),
        format!("Time and limit,,\n,,\nDetails,,Values\n{PLAIN}"),
        format!("Model,X,Y\nRate,100,Hz\nhe said \"hello\n\"and left\n{PLAIN}"),
        format!("```\n# {PLAIN}# a remark, too\n```\n"),
        PLAIN.replace("\nb,", "\njob,limit,time\nb,"),
        PLAIN.replace("a,", "19\" rack,").replace("\nb,", "\n\"two\nlines, \"\"quoted\"\"\","),
        PLAIN.replace("1140.5", "\"1,140.5\""),
        PLAIN.replace("time\n", "time,notes\n").replace("690", "690,loud"),
        "| job | limit | time |\n|---|--:|--:|\n| a | 100 | 1140.5 |\n| a | 150 | 690 |\n| b | 250 | 600 |\n".into(),
        "limit,time\nW,ms\n100,1140500\n150,690000\n250,600000\n".into(),
        "limit,time\n100,0:19:00.5\n150,0:11:30\n250,10 min\n".into(),
        "limit [W] time [s]\n100 W 1140.5 s\n150 W 690 s\n250 W 600 s\n".into(),
        "#Entity  LIMIT  TIME\nID  W\nGPU 0  100  1140.5\nGPU 0  150  690\nID  W\nGPU 0  250  600\n".into(),
        "Limit,100,Time,1140.5\nLimit,150,Time,690\nLimit,250,Time,600\n".into(),
        "limitW,timeMs\n100,1140500\n150,690000\n250,600000\n".into(),
        "Time (s)\n1140,5\n690\n600\n".into(),
    ];
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(PLAIN.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let windows = [b"Zo\xEB's runs\n", PLAIN.as_bytes()].concat();
    for bytes in texts.map(String::into_bytes).into_iter().chain([packer.finish().unwrap(), utf16, windows]) {
        let text = String::from_utf8_lossy(&bytes);
        let sheet = parse(&bytes).unwrap_or_else(|error| panic!("{error}: {text}"));
        assert_eq!(times_s(&sheet).map_err(|error| error.problem), Ok(TIMES_S.to_vec()), "{text}");
        assert_eq!(sheet.warnings, [], "{text}");
    }
}

#[test]
fn what_is_left_out_is_named() {
    for (text, warning) in [
        (format!("{PLAIN}Measured by Kim on bench 2\n"), TableWarning::StrayLine { line: 5 }),
        (format!("{PLAIN}Measured by Kim, bench 2, in March\n"), TableWarning::StrayLine { line: 5 }),
        (PLAIN.replace("\nb,", "\nGPU is lost,,\nb,") + "End\n", TableWarning::StrayLines { count: 2, first: 4 }),
        (format!("{PLAIN}Total,500,2430.5\n"), TableWarning::SummaryLine { line: 5 }),
        (format!("{PLAIN}Mittelwert,166.7,810.2\n"), TableWarning::SummaryLine { line: 5 }),
        (format!("{PLAIN}Sum,500,2430.5\n"), TableWarning::SummaryLine { line: 5 }),
        (format!("{PLAIN},,\n,167,810\n"), TableWarning::SummaryLine { line: 6 }),
        (format!("limit,time\n9,9\n{PLAIN}"), TableWarning::StrayLine { line: 2 }),
        (format!("{PLAIN}b,30"), TableWarning::CutLastLine),
    ] {
        let sheet = parse(&text).unwrap();
        assert_eq!(times_s(&sheet).unwrap(), TIMES_S, "{text}");
        assert_eq!(sheet.warnings, [warning], "{text}");
    }
    let cut_in_a_number = parse(format!("limit,time\n{}100,6", "100,600.25\n".repeat(30))).unwrap();
    assert_eq!(cut_in_a_number.rows.len(), 30);
    let cut_before_its_unit = parse(format!("limit,time\n{}100,6", "100,600.25 s\n".repeat(3))).unwrap();
    assert_eq!(cut_before_its_unit.warnings, [TableWarning::CutLastLine]);
}

#[test]
fn a_row_that_only_looks_like_a_summary_or_a_cut_stays() {
    let rows = |ending: &str| parse(format!("{PLAIN}{ending}")).unwrap().rows.len();
    assert_eq!(rows("sum,200,650\nmax,300,500\n"), 5);
    assert_eq!(rows(",200,650\n"), 4);
    assert_eq!(rows("mean,200,450\n"), 4);
    assert_eq!(rows("Mean:,166.7,810.2\nStd. Dev.,76,290\nMax,250,1140.5\n"), 3);
    let in_doubt = parse(format!("{PLAIN}b,300,5")).unwrap();
    assert_eq!(in_doubt.rows.len(), 4);
    assert_eq!(in_doubt.warnings, [TableWarning::ShortLastNumber]);
}

#[test]
fn what_cannot_be_settled_is_refused_with_its_cause() {
    for (text, cause) in [
        ("limit;time\n100;1,234\n", "line 2: `time` is `1,234`, which may be 1234 or 1.234"),
        ("limit;time\n100;998\n150;1.002\n", "may be 1.002 or 1002"),
        ("limit,time\n100,10:24\n", "write it as h:mm:ss"),
        ("limit,time\n100,9\u{fffd}s\n", "may have been a µ"),
        ("limit,time?s\n100,9\n", "may have been a µ"),
        ("limit,time (W)\n100,9\n", "no unit of time"),
        ("limit,time\n100,9\n150,9,5\n", "line 3 has 3 cells"),
        ("limit,time\n100,9\ntime,limit\n9,100\n", "line 3 names the columns in another order"),
        ("limit,time\n", "it has no rows"),
        ("PK\x03\x04 and so on", "save it as CSV"),
        ("\x01\x02\x03", "it is not text"),
        (" \n", "it is empty"),
    ] {
        assert!(problem(text).contains(cause), "{text}: {}", problem(text));
    }
}

#[test]
fn other_numbers_settle_a_thousands_separator() {
    for (text, expected_s) in [
        ("limit,time\n99.5,\"1,234\"\n", 1234.0),
        ("limit;time\n99,5;1,234\n", 1.234),
        ("limit;time\n99,5;1.234\n", 1234.0),
        ("limit,time\n100,1.234\n", 1.234),
    ] {
        assert_eq!(times_s(&parse(text).unwrap()).unwrap(), [expected_s], "{text}");
    }
}

#[test]
fn a_micro_that_was_lost_is_still_a_micro() {
    let cases: [&[u8]; 5] = [
        b"limit,Time (\xB5s)\n100,2000000\n",
        b"limit,time_?s\n100,2000000\n",
        b"limit,time\nW,\xB5s\n100,2000000\n",
        b"limit,time\n100,2000000 \xB5s\n",
        "limit,time [Âµs]\n100,2000000\n".as_bytes(),
    ];
    for bytes in cases {
        assert_eq!(times_s(&parse(bytes).unwrap()).unwrap(), [2.0]);
    }
}

#[test]
fn rows_and_lines_stay_whole_across_the_readers_chunks() {
    let sheet = parse(format!("job,limit,time\r\n{}", "\"é\r\né\",100,2.5\r\n".repeat(400_000))).unwrap();
    assert_eq!(sheet.rows.len(), 400_000);
    assert_eq!(sheet.rows[399_999].line, 800_000);
    assert!(sheet.rows.iter().all(|row| row.cells == ["é\né", "100", "2.5"]));
}

#[test]
fn a_column_that_lost_a_letter_is_found_by_its_whole_name() {
    let sheet = parse(b"job,limit,Temp (\xB0C),L\xE4nge\na,100,61,2\nb,200,70,3\n").unwrap();
    assert_eq!(sheet.column("Temp (°C)"), Some(2));
    assert_eq!(sheet.column("Länge"), Some(3));
    assert_eq!(sheet.column("Lunge"), None);
}
