"""Walks over blocks of the IR, and what they read and write."""

from collections.abc import Iterator, Sequence

from mdpspec.ir.nodes import Assign, Block, Draw, Expr, For, If, Pay, Statement, Var, Verify, While


def inner_blocks(statement: Statement) -> list[Block]:
    match statement:
        case If(branches):
            return [block for _, block in branches]
        case For(body=body) | While(body=body):
            return [body]
        case Draw(prepare=prepare):
            return [prepare]
    return []


def expressions(statement: Statement) -> list[Expr]:
    """Those that the statement itself evaluates, without those of its inner blocks."""
    match statement:
        case Assign(value=value, position=position):
            return [value] if position is None else [value, position]
        case Draw(cuts=cuts, bins=bins):
            return [
                *filter(None, (*statement.parameters(), *statement.errors)),
                *(cuts or bins or ()),
            ]
        case Pay(amount=amount, error=error):
            return [amount, error] if error else [amount]
        case Verify(checked=only) | While(condition=only):
            return [only]
        case If(branches):
            return [condition for condition, _ in branches]
    return []


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in inner_blocks(statement):
            yield from walk(inner)


def reads(block: Block) -> set[Var]:
    return {var for each in walk(block) for expr in expressions(each) for var in expr.reads}


def writes(block: Block) -> set[Var]:
    return {each.target for each in walk(block) if isinstance(each, Assign | Draw)}


def with_blocks(statement: Statement, blocks: Sequence[Block]) -> Statement:
    """The statement with others in place of its `inner_blocks`."""
    match statement:
        case If(branches):
            conditions = (condition for condition, _ in branches)
            return statement._replace(branches=tuple(zip(conditions, blocks, strict=True)))
        case For() | While():
            return statement._replace(body=blocks[0])
        case Draw():
            return statement._replace(prepare=blocks[0])
    return statement
