"""Walks over blocks of the IR, and what they read and write."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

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
    return set(targets(block))


def targets(block: Block) -> list[Var]:
    """The variables that a block sets, in order."""
    return list(dict.fromkeys(s.target for s in walk(block) if isinstance(s, Assign | Draw)))


def with_expressions(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    """A simple statement, or a draw with all that prepares it, with each expression changed."""
    match statement:
        case Assign(value=value, position=position):
            return statement._replace(value=change(value), position=position and change(position))
        case Pay(amount=amount):
            return statement._replace(amount=change(amount))
        case Verify(checked):
            return statement._replace(checked=change(checked))
        case Draw(arguments=arguments, rest=rest):
            statement = statement._replace(arguments=tuple(map(change, arguments)))
            bins = statement.bins and (change(statement.bins[0]), change(statement.bins[1]))
            statement = statement._replace(rest=rest and change(rest), bins=bins)
    blocks = [tuple(with_expressions(s, change) for s in each) for each in inner_blocks(statement)]
    return with_blocks(statement, blocks)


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


def substituted(expr: Expr, var: Var, value: Expr) -> Expr:
    """The expression with a value in place of a scalar variable. Shared parts stay shared."""

    @cache
    def changed(part: Expr) -> Expr:
        if var not in part.reads:
            return part
        is_var = part.op == "read" and part.payload is var
        return value if is_var else part.replace(list(map(changed, part.operands)))

    return changed(expr)
