"""The Language Server Protocol, over standard input and output."""

import re
from bisect import bisect_right
from importlib.metadata import version

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygments import token

from mdpspec.lsp import answers
from mdpspec.lsp.checker import Checker, Finding
from mdpspec.support.diagnostics import Source, Span

Completion, Symbol = types.CompletionItemKind, types.SymbolKind
_KINDS = {
    "keyword": (Completion.Keyword, Symbol.Key),
    "state": (Completion.Field, Symbol.Field),
    "cell": (Completion.Class, Symbol.Class),
    "symbol": (Completion.EnumMember, Symbol.EnumMember),
    "attribute": (Completion.Property, Symbol.Property),
    **dict.fromkeys(("param", "let", "value"), (Completion.Constant, Symbol.Constant)),
    **dict.fromkeys(("function", "def", "policy"), (Completion.Function, Symbol.Function)),
    **dict.fromkeys(("action", "arm", "moves"), (Completion.Method, Symbol.Method)),
    **dict.fromkeys(("argument", "local"), (Completion.Variable, Symbol.Variable)),
}
_COLOURS = {
    "keyword": (token.Keyword, token.Operator.Word),
    "comment": (token.Comment,),
    "string": (token.String,),
    "number": (token.Number,),
    "variable": (token.Name.Variable, token.Name.Builtin.Pseudo),
    "function": (token.Name.Function, token.Name.Builtin),
    "type": (token.Name.Class,),
    "operator": (token.Operator,),
}

AtPosition = types.HoverParams | types.DefinitionParams | types.CompletionParams
Edit = (
    types.DidOpenTextDocumentParams
    | types.DidChangeTextDocumentParams
    | types.DidSaveTextDocumentParams
)


class Document:
    """A text, and the way between its offsets and the editor's lines and columns."""

    def __init__(self, server: LanguageServer, uri: str) -> None:
        text = re.sub(r"\r\n?", "\n", server.workspace.get_text_document(uri).source)
        self.source = Source(to_fs_path(uri) or "", re.sub(r"\A\ufeff", "", text))
        self._starts = [0, *(end.end() for end in re.finditer("\n", self.source.text))]
        self.units = server.workspace.position_codec.client_num_units

    def offset(self, position: types.Position) -> int:
        text = self.source.text
        if position.line >= len(self._starts):
            return len(text)
        offset, left = self._starts[position.line], position.character
        while left > 0 and text[offset : offset + 1] not in ("", "\n"):
            offset, left = offset + 1, left - self.units(text[offset])
        return offset

    def position(self, offset: int) -> types.Position:
        line = bisect_right(self._starts, offset) - 1
        return types.Position(line, self.units(self.source.text[self._starts[line] : offset]))

    def range(self, span: Span | Finding) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("mdpspec", version("mdpspec"), types.TextDocumentSyncKind.Full)
        self.checker = Checker()

    def locate(self, params: AtPosition) -> tuple[Document, int]:
        document = Document(self, params.text_document.uri)
        return document, document.offset(params.position)

    def publish(self, uri: str, found: list[types.Diagnostic], edition: int | None) -> None:
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, edition))


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def check(params: Edit) -> None:
    uri = params.text_document.uri
    document, edition = Document(server, uri), server.workspace.get_text_document(uri).version

    def report(findings: list[Finding]) -> None:
        server.publish(uri, [_diagnostic(document, finding) for finding in findings], edition)

    server.checker.request(uri, document.source, report)


def _diagnostic(document: Document, finding: Finding) -> types.Diagnostic:
    severity = types.DiagnosticSeverity[finding.severity.capitalize()]
    return types.Diagnostic(document.range(finding), finding.text, severity, source="mdpspec")


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def close(params: types.DidCloseTextDocumentParams) -> None:
    server.checker.forget(params.text_document.uri)
    server.publish(params.text_document.uri, [], None)


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    document, offset = server.locate(params)
    if not (found := answers.hover(document.source, offset)):
        return None
    word, (usage, meaning) = found
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", usage)), default=0))
    text = f"{fence}mdp\n{usage}\n{fence}\n{meaning}".rstrip()
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text), document.range(word))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> types.Location | None:
    document, offset = server.locate(params)
    declared = answers.definition(document.source, offset)
    return (
        types.Location(params.text_document.uri, document.range(declared.span))
        if declared
        else None
    )


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    document, offset = server.locate(params)
    return [
        types.CompletionItem(
            text, kind=_KINDS[kind][0], detail=usage.partition("\n")[0], documentation=meaning
        )
        for text, kind, (usage, meaning) in answers.completions(document.source, offset)
    ]


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def symbols(params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    document = Document(server, params.text_document.uri)
    return [
        types.DocumentSymbol(
            name, _KINDS[kind][1], document.range(whole), document.range(span), kind
        )
        for name, kind, span, whole, scope in answers.index(document.source).declared
        if scope is None and kind not in ("symbol", "attribute")
    ]


@server.feature(
    types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, types.SemanticTokensLegend(list(_COLOURS), [])
)
def colours(params: types.SemanticTokensParams) -> types.SemanticTokens:
    """Highlighting, for editors that read no TextMate grammar."""
    document = Document(server, params.text_document.uri)
    data: list[int] = []
    last = types.Position(0, 0)
    for offset, kind, text in answers.tokens(document.source):
        fits = (n for n, kinds in enumerate(_COLOURS.values()) if any(kind in k for k in kinds))
        if (colour := next(fits, None)) is not None:
            for line in re.finditer(".+", text):
                at = document.position(offset + line.start())
                column = at.character - (last.character if at.line == last.line else 0)
                data += (at.line - last.line, column, document.units(line[0]), colour, 0)
                last = at
    return types.SemanticTokens(data)


def serve() -> None:
    try:
        server.start_io()
    finally:
        server.checker.stop()
