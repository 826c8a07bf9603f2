"""Adapts sqlglot to Polars SQL expressions, so that it parses and prints them without translating.

The adaptation works on tokens, because sqlglot's compiled build does not allow subclassing.
"""

from collections.abc import Iterator, Sequence

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokens import Token, TokenType

QUERY_ERROR = "A formula can't hold a query or read a file"

_TOKENIZER_DIALECT = Dialect()
# PostgreSQL's operator precedence is that of Polars: `a > 0 IS TRUE` tests the comparison.
_PARSER_DIALECT = Dialect.get_or_raise("postgres")

# Hides a function or type name from sqlglot, which would merge REAL with FLOAT, for example.
_VERBATIM_PREFIX = "verbatim_"

# Any other word can be a column name, as `comment`, `load` and `range` often are.
_KEYWORDS = {
    *("AND", "AS", "BETWEEN", "CASE", "DISTINCT", "ELSE", "END", "ESCAPE", "FALSE", "FOR", "FROM"),
    *("ILIKE", "IN", "INTERVAL", "IS", "LIKE", "NOT", "NULL", "OR", "ORDER BY", "OVER"),
    *("PARTITION BY", "REGEXP", "RLIKE", "SELECT", "THEN", "TRUE", "WHEN", "WITH"),
}
_KEYWORD_FUNCTIONS = {"ALL", "ANY", "CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", "TRY_CAST"}
_LITERAL_TYPES = {"DATE", "DATETIME", "TIME", "TIMESTAMP"}
_QUOTED_TOKENS = {TokenType.STRING, TokenType.NATIONAL_STRING, TokenType.IDENTIFIER}
_OPERATOR_TOKENS = {"~": TokenType.RLIKE, "//": TokenType.DIV}

# The nodes that sqlglot would print in a form that Polars lacks.
_TEMPLATES: dict[type[exp.Expr], str] = {
    exp.BitwiseXor: "{this} XOR {expression}",
    exp.IntDiv: "{this} // {expression}",
    exp.RegexpLike: "{this} ~ {expression}",
    exp.RegexpILike: "{this} ~* {expression}",
    exp.StrPosition: "POSITION({substr} IN {this})",
}


def parse_statements(text: str) -> list[exp.Expr | None]:
    """Return the syntax tree of each statement in `text`. Raise `SqlglotError` if it is invalid."""
    text = f" ,{text}"  # After a first word such as `show`, the tokenizer would skip the rest.
    tokens = list(_adapt_tokens(_TOKENIZER_DIALECT.tokenize(text)[1:], text))
    if any(token.token_type in (TokenType.SELECT, TokenType.WITH) for token in tokens):
        raise ValueError(QUERY_ERROR)
    return _PARSER_DIALECT.parser().parse(tokens, text)


def get_function_name(call: exp.Anonymous) -> str:
    return call.name.removeprefix(_VERBATIM_PREFIX).lower()


def to_sql(syntax: exp.Expr) -> str:
    """Return `syntax` as Polars SQL."""
    return _TOKENIZER_DIALECT.generate(syntax.transform(_restore_spelling), copy=False)


def _adapt_tokens(tokens: Sequence[Token], text: str) -> Iterator[Token]:
    index = 0
    while index < len(tokens):
        first = tokens[index]
        follows_cast = index > 0 and tokens[index - 1].token_type in (
            TokenType.ALIAS,
            TokenType.DCOLON,
        )
        stop = index + 1
        if follows_cast:
            stop = _find_type_end(tokens, index)
            token_type, token_text = TokenType.VAR, text[first.start : tokens[stop - 1].end + 1]
            token_text = _VERBATIM_PREFIX + token_text
        elif text[first.start] == "`" and (end := text.find("`", first.start + 1)) >= 0:
            stop = index + sum(token.start <= end for token in tokens[index:])
            token_type, token_text = TokenType.IDENTIFIER, text[first.start + 1 : end]
        elif symbol := _match_operator(first, text):
            stop = index + (1 if first.text == symbol else 2)
            token_type, token_text = _OPERATOR_TOKENS[symbol], symbol
        else:
            token_type, token_text = _classify_word(tokens, index, text)
        yield Token(
            token_type, token_text, first.line, first.col, first.start, tokens[stop - 1].end
        )
        index = stop


def _match_operator(token: Token, text: str) -> str | None:
    if token.token_type not in (TokenType.TILDE, TokenType.SLASH):
        return None
    return next(
        (symbol for symbol in _OPERATOR_TOKENS if text.startswith(symbol, token.start)), None
    )


def _classify_word(tokens: Sequence[Token], index: int, text: str) -> tuple[TokenType, str]:
    """Return the type and text of a token. Only a word that is not a keyword here changes."""
    token = tokens[index]
    word = token.text.upper()
    next_type = tokens[index + 1].token_type if index + 1 < len(tokens) else None
    is_keyword = (
        word in _KEYWORDS
        or (word in _KEYWORD_FUNCTIONS and next_type is TokenType.L_PAREN)
        or (word in _LITERAL_TYPES and next_type is TokenType.STRING)
        or (word == "ARRAY" and next_type is TokenType.L_BRACKET)
    )
    if token.token_type is TokenType.XOR:
        return TokenType.HASH, token.text  # PostgreSQL's spelling of XOR.
    if is_keyword or token.token_type in _QUOTED_TOKENS or not word.isidentifier():
        return token.token_type, token.text
    spelling = text[token.start : token.end + 1]
    if next_type is TokenType.L_PAREN:
        return TokenType.VAR, _VERBATIM_PREFIX + spelling
    # The parser recognizes these two by their text unless they are quoted.
    return TokenType.IDENTIFIER if word in ("ANY", "IF") else TokenType.VAR, spelling


def _find_type_end(tokens: Sequence[Token], start: int) -> int:
    """Return the index after a type such as `DECIMAL(10, 2)`, `INT UNSIGNED` or `DOUBLE[]`."""
    ends_at_parenthesis = tokens[start - 1].token_type is TokenType.ALIAS
    depth = 0
    for index in range(start + 1, len(tokens)):
        token_type = tokens[index].token_type
        if token_type in (TokenType.L_PAREN, TokenType.L_BRACKET):
            depth += 1
        elif depth:
            depth -= token_type in (TokenType.R_PAREN, TokenType.R_BRACKET)
        elif token_type is TokenType.R_PAREN or not ends_at_parenthesis:
            return index
    return len(tokens)


def _restore_spelling(node: exp.Expr) -> exp.Expr:
    match node:
        case exp.Anonymous():
            sql = f"{get_function_name(node)}({', '.join(map(to_sql, node.expressions))})"
        case exp.DataType() if type_name := node.text("kind"):
            sql = type_name.removeprefix(_VERBATIM_PREFIX)
        case exp.Array():
            sql = f"[{', '.join(map(to_sql, node.expressions))}]"
        case exp.Bracket():
            sql = f"{to_sql(node.this)}[{', '.join(map(to_sql, node.expressions))}]"
        case exp.Trim() if node.expression or node.text("position"):
            characters = to_sql(node.expression) if node.expression else ""
            sql = f"TRIM({node.text('position') or 'BOTH'} {characters} FROM {to_sql(node.this)})"
        case _ if type(node) in _TEMPLATES:
            operands = {child.arg_key or "": to_sql(child) for child in node.iter_expressions()}
            sql = _TEMPLATES[type(node)].format_map(operands)
        case _:
            return node
    return exp.Var(this=sql)
