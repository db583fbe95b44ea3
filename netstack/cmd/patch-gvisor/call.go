package main

import (
	"go/ast"
	"go/types"
	"strings"
)

// A call is a call expression, with the function and file that contain it.
type call struct {
	*ast.CallExpr
	caller *ast.FuncDecl
	file   *file
}

func (c call) setArgs(args ...ast.Expr) {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = types.ExprString(arg)
	}
	c.file.replace(c.Lparen+1, c.Rparen, strings.Join(texts, ", "))
}

// findCall returns the first call of callee under root, or nil.
func findCall(callee string, root ast.Node) *ast.CallExpr {
	for n := range ast.Preorder(root) {
		if c, ok := n.(*ast.CallExpr); ok && getCalleeName(c) == callee {
			return c
		}
	}
	return nil
}

func getCalleeName(c *ast.CallExpr) string {
	if method, ok := c.Fun.(*ast.SelectorExpr); ok {
		return method.Sel.Name
	}
	return types.ExprString(c.Fun)
}

// getSelectorOperand returns x if e is x.name, or nil.
func getSelectorOperand(e ast.Expr, name string) ast.Expr {
	if s, ok := e.(*ast.SelectorExpr); ok && s.Sel.Name == name {
		return s.X
	}
	return nil
}

// findFieldName returns the name of the first of fields that has the given type, or nil.
func findFieldName(fields *ast.FieldList, typeName string) *ast.Ident {
	if fields == nil {
		return nil
	}
	for _, field := range fields.List {
		if len(field.Names) == 1 && types.ExprString(field.Type) == typeName {
			return field.Names[0]
		}
	}
	return nil
}
