//! Tables of measurements.

use approx::assert_relative_eq;
use cagfuzz_core::Result;
use cagfuzz_data::Table;

use crate::support::assert_refused;

fn read(text: &str) -> Result<Table> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Table::open(&file)
}

#[test]
fn a_table_means_the_same_however_it_was_saved() {
    for text in [
        "model,nc,tknp\na,0.5,1234\nb,-0.25,\nc,1,7\n",
        "\u{feff}sep=;\r\nResults;;\r\n\r\nmodel;nc;tknp\r\na;0,5;1.234\r\nb;-0,25;NA\r\nc;1;7\r\nTotal;1,25;1.241\r\n",
        "model\tnc\ttknp\na\t50%\t1 234\nb\t−25 %\t-\nmodel\tnc\ttknp\nc\t100%\t7\nSource: the lab\n",
        ",model,nc,tknp\n0, a ,5e-1,\"1,234.0\"\n1,b,-.25,nan\n2,c,+1,7\n",
    ] {
        let table = read(text).unwrap();
        assert_eq!(table.numeric_columns(), ["nc", "tknp"], "{text}");
        assert_eq!(table.texts("Model").unwrap(), ["a", "b", "c"]);
        assert_relative_eq!(&table.numbers("nc").unwrap()[..], &[0.5, -0.25, 1.0][..]);
        let counts = table.numbers("tknp").unwrap();
        assert_relative_eq!(&[counts[0], counts[2]][..], &[1234.0, 7.0][..]);
        assert!(counts[1].is_nan());
    }
}

#[test]
fn what_cannot_be_read_for_sure_is_refused_by_line() {
    for (text, cause) in [
        ("x,y\n1,2\n2,3\n1o,4\n", "line 4: `1o` under `x` is not a number"),
        ("x,y\n1,2\ninf,3\n", "line 3: `inf` under `x` is not finite"),
        ("x;y\n1,234;2\n5;3\n", "decimal comma or a thousands separator"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells"),
        ("x,y,x\n1,2,3\n", "two columns are headed `x`"),
        ("a,1,2\nb,3,4\n", "no header"),
        ("y,z\n1,2\n", "no column `x`; it has `y`, `z`"),
        ("", "is not a table"),
    ] {
        assert_refused(read(text).and_then(|table| table.numbers("x")), cause);
    }
}
