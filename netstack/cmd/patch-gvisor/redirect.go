package main

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// These are deleted, so that a use which no rule matches fails to compile.
var (
	replacedFunctions = []string{"generateSecureISN", "tsOffset", "createCookie", "isCookieValid", "cookieHash", "encodeMSS"}
	replacedTable     = "mssTable"
)

// wrappedMethods get the prefix "gvisor". The hooks redefine them, and call the originals.
var wrappedMethods = map[string]string{
	"HandlePacket": "*Forwarder", "CreateEndpoint": "*ForwarderRequest", "Complete": "*ForwarderRequest", "Restore": "*Endpoint",
}

// addedFields gives the type of the field "netseq" that each of these structs gains.
var addedFields = map[string]string{
	"protocol": "netseqProtocol", "listenContext": "netseqListener", "handshake": "netseqHandshake",
	"Endpoint": "netseqEndpoint", "ForwarderRequest": "netseqRequest",
}

// redirect records the edits that a file of package tcp needs. It is never given a patched file.
func redirect(f *file) (err error) {
	for _, decl := range f.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if slices.Contains(replacedFunctions, decl.Name.Name) {
				f.delete(decl.Doc, decl)
			} else {
				err = errors.Join(err, redirectFunction(f, decl))
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				redirectSpec(f, decl, spec)
			}
		}
	}
	return err
}

func redirectSpec(f *file, decl *ast.GenDecl, spec ast.Spec) {
	switch spec := spec.(type) {
	case *ast.ValueSpec:
		if len(spec.Names) != 1 || spec.Names[0].Name != replacedTable {
			return
		}
		if len(decl.Specs) == 1 {
			f.delete(decl.Doc, decl)
		} else {
			f.delete(spec.Doc, spec)
		}
	case *ast.TypeSpec:
		if s, ok := spec.Type.(*ast.StructType); ok && addedFields[spec.Name.Name] != "" {
			f.replace(s.Fields.Closing, s.Fields.Closing, "\nnetseq "+addedFields[spec.Name.Name]+" `state:\"nosave\"`\n")
		}
	}
}

func redirectFunction(f *file, function *ast.FuncDecl) (err error) {
	if receiver, ok := wrappedMethods[function.Name.Name]; ok && findFieldName(function.Recv, receiver) != nil {
		f.replace(function.Name.Pos(), function.Name.Pos(), "gvisor")
	}
	for n := range ast.Preorder(function) {
		switch n := n.(type) {
		case *ast.CallExpr:
			for _, r := range rules {
				err = errors.Join(err, r.apply(call{n, function, f}))
			}
		case *ast.IndexExpr: // what was an index now holds the MSS
			if _, isIdentifier := n.Index.(*ast.Ident); isIdentifier && types.ExprString(n.X) == replacedTable {
				f.replace(n.Pos(), n.End(), types.ExprString(n.Index)+".MSS")
			}
		case *ast.BinaryExpr: // and needs no check against the table's length
			bound, ok := n.Y.(*ast.BinaryExpr)
			if ok && n.Op == token.LOR && types.ExprString(bound.Y) == "len("+replacedTable+")" {
				f.unwrap(n, n.X)
			}
		}
	}
	return err
}
