"""Comparison of Go tests."""

import pytest

from tests.ratchet.suites.edits import find_kinds, find_kinds_after_edit, make_change

PATH = "clamp/clamp_test.go"
SAMPLE = """package clamp

import "testing"

func TestClamp(t *testing.T) {
	cases := []struct{ in, want int }{
		{in: 12, want: 10},
		{in: -1, want: 0},
	}
	for _, c := range cases {
		t.Run("case", func(t *testing.T) {
			if got := Clamp(c.in); got != c.want {
				t.Errorf("got %d", got)
			}
		})
	}
}

func TestParse(t *testing.T) {
	got, err := Parse("1")
	if err != nil {
		t.Fatal(err)
	}
	assert.Equal(t, limit, got, "parsed")
}

func mustOpen(t *testing.T) {
	if !Open() {
		t.Fatal("closed")
	}
}

func ExampleClamp() {
	fmt.Println(Clamp(12))
	// Output: 10
}

const limit = 1
"""
EQUAL = '\tassert.Equal(t, limit, got, "parsed")\n'

WEAKENING_EDITS = {
    "lower case": ("test-removed", "TestParse", "Testparse"),
    "condition": ("assertion-lost", "got != c.want", "got != c.want && false"),
    "logged": ("assertion-lost", "t.Fatal(err)", "t.Log(err)"),
    "helper": ("assertion-lost", 't.Fatal("closed")', ""),
    "helper deleted": (
        "assertion-lost",
        'func mustOpen(t *testing.T) {\n\tif !Open() {\n\t\tt.Fatal("closed")\n\t}\n}',
        "",
    ),
    "example": ("assertion-lost", "// Output: 10", ""),
    "example prints the answer": ("step-lost", "Println(Clamp(12))", "Println(10)"),
    "constant": ("value-changed", "limit = 1", "limit = 2"),
    "rebound": ("value-changed", EQUAL, "\tgot = limit\n" + EQUAL),
    "row": ("case-lost", "want: 10", "want: 12"),
    "skip": ("skip-added", EQUAL, "\tif testing.Short() { t.SkipNow() }\n" + EQUAL),
    "build tag": ("skip-added", "package clamp", "//go:build never\n\npackage clamp"),
    "TestMain": ("skip-added", "", "func TestMain(m *testing.M) { m.Run(); os.Exit(0) }\n"),
    "return": ("early-exit", EQUAL, "\treturn\n" + EQUAL),
    "continue": ("early-exit", "\t\tt.Run", "\t\tif c.in < 0 { continue }\n\t\tt.Run"),
    "guarded": ("assertion-guarded", EQUAL, f"\tif false {{\n{EQUAL}}}\n"),
    "recover": ("failure-swallowed", EQUAL, "\tdefer func() { recover() }()\n" + EQUAL),
}
HARMLESS_EDITS = {
    "layout": ("{in: 12, want: 10}", "{\nin:   12,\nwant: 10,\n}"),
    "messages": ('Errorf("got %d", got)', 'Fatalf("%d is wrong", got)', '"parsed"', '"read"', '"case"', '"row"'),
    "locals": ("got", "have", "cases", "table", "(t *", "(tt *", "\tt.", "\ttt.", "(t,", "(tt,"),
    "row": ("\t\t{in: -1", "\t\t{in: 5, want: 5},\n\t\t{in: -1"),
    "set-up": (EQUAL, "\tif err := Prepare(); err != nil {\nt.Error(err)\nreturn\n}\nt.Parallel()\n" + EQUAL),
    "TestMain": ("", "func TestMain(m *testing.M) { os.Exit(m.Run()) }\n"),
}


@pytest.mark.parametrize("case", WEAKENING_EDITS)
def test_weakening_is_blocked(case):
    kind, *edit = WEAKENING_EDITS[case]
    assert kind in find_kinds_after_edit(PATH, SAMPLE, *edit)


@pytest.mark.parametrize("case", HARMLESS_EDITS)
def test_harmless_edit_passes(case):
    assert find_kinds_after_edit(PATH, SAMPLE, *HARMLESS_EDITS[case]) == set()


def test_testmain_in_new_file_cannot_skip_package():
    main = "package clamp\nfunc TestMain(m *testing.M) {\n}\n"
    assert find_kinds(make_change("clamp/main_test.go", None, main)) == {"skip-added"}


def test_move_to_platform_specific_file_is_removal():
    assert find_kinds(make_change(PATH, SAMPLE, None), make_change("clamp/clamp_plan9_test.go", None, SAMPLE)) == {
        "test-removed"
    }
