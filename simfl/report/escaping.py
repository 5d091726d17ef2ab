"""Labels are free text. These keep them text in each format."""

import re
import textwrap
import unicodedata

import pandas as pd

from simfl.reading.delimited import spreadsheet

_LONGEST_WORD = 12
_MARKDOWN = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {mark: f"\\{mark}" for mark in "\\`*_[]|$~"}


def _commands(template: str, characters: str, names: str) -> dict[str, str]:
    return {character: template.format(name) for character, name in zip(characters, names.split(), strict=True)}


_TEXT, _MATH = "\\{}{{}}", "\\ensuremath{{\\{}}}"
_CHARACTERS = (
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # At the start of a row, they would be read as options of \\.
    | {'"': r"\texttt{\char34}", "\N{MINUS SIGN}": r"\ensuremath{-}", "°": r"\ensuremath{^\circ}"}
    | {"\N{HYPHEN}": "-", "\N{GREEK SMALL LETTER OMICRON}": r"\ensuremath{o}", "\N{PRIME}": r"\ensuremath{'}"}
    | {"\N{FRACTION SLASH}": "/"}
    | _commands(_TEXT, "\\^~`", "textbackslash textasciicircum textasciitilde textasciigrave")
    | _commands(
        _TEXT,
        "<>|¡¿§¶†‡£©",
        "textless textgreater textbar textexclamdown textquestiondown S P dag ddag pounds copyright",
    )
    | _commands(_TEXT, "\u2013\u2014\u2018\u2019", "textendash textemdash textquoteleft textquoteright")
    | _commands(_TEXT, "“”ßæÆœŒøØłŁ\u0131", "textquotedblleft textquotedblright ss ae AE oe OE o O l L i")
    | _commands(
        _MATH,
        "αβγδεϵζηθϑικλμ",
        "alpha beta gamma delta varepsilon epsilon zeta eta theta vartheta iota kappa lambda mu",
    )
    | _commands(_MATH, "νξπρσςτυφϕχψω", "nu xi pi rho sigma varsigma tau upsilon varphi phi chi psi omega")
    | _commands(_MATH, "ΓΔ∆ΘΛΞΠΣΥΦΨΩ", "Gamma Delta Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega")
    | _commands("{}", "ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "A B E Z H I K M N O P T X")  # noqa: RUF001
    | _commands(_MATH, "≤≥≠≈≡\u223c∝≪≫∈∉⊂⊆", "leq geq neq approx equiv sim propto ll gg in notin subset subseteq")
    | _commands(_MATH, "±∓\u00d7÷·⋅•∘⊕⊗∩\u222a¬", "pm mp times div cdot cdot bullet circ oplus otimes cap cup neg")
    | _commands(_MATH, "∞∂∇√∑∏∅∀∃\u2113‖★", "infty partial nabla surd sum prod emptyset forall exists ell Vert star")
    | _commands(_MATH, "→←↔↑↓⇒⇐", "rightarrow leftarrow leftrightarrow uparrow downarrow Rightarrow Leftarrow")
)
_ACCENTS = _commands(
    "\\{}",
    "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
    "` ' ^ ~ = u . \" r H v d c",
)
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def one_line(text: str) -> str:
    """Without line ends and control characters, which would break a row or steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def markdown(text: str) -> str:
    return one_line(text).translate(str.maketrans(_MARKDOWN))


def latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", "".join(map(_latex_character, unicodedata.normalize("NFC", one_line(text)))))


def breakable_latex(text: str) -> str:
    """For a narrow column, in which a long word must be able to break."""
    words = unicodedata.normalize("NFC", one_line(text)).split(" ")
    pieces = (textwrap.wrap(word, _LONGEST_WORD // 2) if len(word) > _LONGEST_WORD else [word] for word in words)
    breakable = " ".join(r"\allowbreak{}".join(map(latex, each)) for each in pieces)
    return breakable.replace("{]}{[}", r"{]}\allowbreak{}{[}")  # Code points are long too.


def csv_text(table: pd.DataFrame) -> str:
    guarded = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        if changes := {cell: safe for cell in table[column].dropna().unique() if (safe := spreadsheet(cell)) != cell}:
            guarded[column] = table[column].replace(changes)
    return guarded.to_csv(index=False, lineterminator="\n")


def _latex_character(character: str) -> str:
    """As ASCII that pdflatex sets with no package, in any font encoding.

    What the standard fonts lack, such as Chinese or an emoji, is shown as its code point.
    """
    if character in _CHARACTERS or character.isascii():
        return _CHARACTERS.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    is_letter = base.isalpha() and (base.isascii() or base in _CHARACTERS)
    if marks and is_letter and all(mark in _ACCENTS for mark in marks):
        written = _latex_character(base)
        for mark in marks:
            written = f"{_ACCENTS[mark]}{{{written}}}"
        return written
    if (plain := unicodedata.normalize("NFKC", character)) != character:  # Such as a superscript or a ligature.
        if fraction := re.fullmatch(r"(\d+)\N{FRACTION SLASH}(\d+)", plain):  # With a slash, 1½ would read 11/2.
            return rf"\ensuremath{{\frac{{{fraction[1]}}}{{{fraction[2]}}}}}"
        script = _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0], "")
        return f"{script}{{{''.join(map(_latex_character, plain))}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
