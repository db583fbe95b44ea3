package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"strings"
)

// A rule turns calls of one of gVisor's functions into calls of a hook, which
// is a method in hooks/tcp.
type rule struct {
	callee   string
	argCount int
	caller   string // the only caller to change, or "" for all
	hook     string

	// adapt edits the arguments, and returns the hook's receiver, or nil if it
	// doesn't recognise the call.
	adapt func(c call) (receiver ast.Expr)
}

var rules = []rule{
	// The hook needs only the tuple, and belongs to the secret's owner.
	{"generateSecureISN", 3, "", "netseqGenerateISN", func(c call) ast.Expr {
		owner := getSelectorOperand(c.Args[2], "seqnumSecret")
		if owner != nil {
			c.setArgs(c.Args[0])
		}
		return owner
	}},

	// The hook needs the ports too: of the caller's segment parameter, or of the tuple that the addresses come from.
	{"tsOffset", 2, "", "netseqGetTSOffset", func(c call) ast.Expr {
		id, isEndpointID := "", false
		if segment := findFieldName(c.caller.Type.Params, "*segment"); segment != nil {
			id = segment.Name + ".id"
		} else if id, _, isEndpointID = strings.Cut(types.ExprString(c.Args[0]), ".Local"); !isEndpointID {
			return nil
		}
		c.file.replace(c.Args[1].End(), c.Args[1].End(), ", "+id)
		return getSelectorOperand(c.Fun, "tsOffset")
	}},

	// The hook needs all of the SYN's options, and changes those of the SYN-ACK that is sent next.
	{"createCookie", 3, "", "netseqMakeCookie", func(c call) ast.Expr {
		syn, send := getSelectorOperand(c.Args[0], "id"), findCall("sendSynTCP", c.caller)
		index := findCall("encodeMSS", c.Args[2])
		if syn == nil || index == nil || len(index.Args) != 1 || send == nil || len(send.Args) != 3 {
			return nil
		}
		offered := getSelectorOperand(index.Args[0], "MSS")
		listener := findFieldName(c.caller.Recv, "*Endpoint")
		if offered == nil || listener == nil {
			return nil
		}
		c.setArgs(syn, offered, &ast.UnaryExpr{Op: token.AND, X: send.Args[2]})
		return listener
	}},

	// The hook needs the whole ACK, for its timestamp.
	{"isCookieValid", 3, "handleListenSegment", "netseqValidateCookie", func(c call) ast.Expr {
		ack := getSelectorOperand(c.Args[0], "id")
		if ack == nil {
			return nil
		}
		c.setArgs(ack)
		return getSelectorOperand(c.Fun, "isCookieValid")
	}},

	// The new connection takes the options that the validation returned.
	{"transitionToStateEstablishedLocked", 1, "handleListenSegment", "netseqEstablishFromListen", func(c call) ast.Expr {
		for n := range ast.Preorder(c.caller) {
			if assignment, ok := n.(*ast.AssignStmt); ok && assignment.Rhs[0] == findCall("isCookieValid", assignment) {
				c.setArgs(c.Args[0], assignment.Lhs[0])
				return getSelectorOperand(c.Fun, "transitionToStateEstablishedLocked")
			}
		}
		return nil
	}},

	// A handshake in SYN-RCVD accepts a cookie too. gVisor allows that only under a listener.
	{"isCookieValid", 3, "synRcvdState", "netseqAdoptCookie", func(c call) ast.Expr {
		handshake, ack := findFieldName(c.caller.Recv, "*handshake"), getSelectorOperand(c.Args[0], "id")
		if handshake == nil || ack == nil {
			return nil
		}
		for n := range ast.Preorder(c.caller) {
			guard, ok := n.(*ast.IfStmt)
			if !ok || findCall("isCookieValid", guard.Body) != c.CallExpr {
				continue
			}
			if condition, ok := guard.Cond.(*ast.BinaryExpr); ok && types.ExprString(condition.Y) == handshake.Name+".listenEP != nil" {
				c.file.replace(condition.Y.Pos(), condition.Y.End(), handshake.Name+".netseqGetCookieSource() != nil")
				c.setArgs(ack)
				return handshake
			}
		}
		return nil
	}},

	// That cookie is used only once the handshake is complete.
	{"transitionToStateEstablishedLocked", 1, "synRcvdState", "netseqEstablishFromSYNReceived", func(c call) ast.Expr {
		return getSelectorOperand(c.Fun, "transitionToStateEstablishedLocked")
	}},

	// A forwarder reuses the listener's code for cookies, and its handshakes need its listenContext.
	{"reserveTupleLocked", 0, "handleListenSegment", "netseqReserveTuple", moveToListenContext},
	{"initGSO", 0, "createConnectingEndpoint", "netseqInitChild", moveToListenContext},

	// The hooks belong to the endpoint, which knows the destination, and need no source of randomness.
	{"PickEphemeralPort", 2, "", "netseqPickPort", moveToEndpoint},
	{"ReservePort", 3, "bindLocked", "netseqBindPort", moveToEndpoint}, // the other callers name their port
}

func moveToEndpoint(c call) ast.Expr {
	endpoint := findFieldName(c.caller.Recv, "*Endpoint")
	if endpoint == nil {
		return nil
	}
	c.file.replace(c.Args[0].Pos(), c.Args[1].Pos(), "")
	return endpoint
}

// moveToListenContext makes the call's receiver its argument. The new
// receiver is the context with which the caller validates cookies, or the caller's own.
func moveToListenContext(c call) ast.Expr {
	var context ast.Expr
	if validation := findCall("isCookieValid", c.caller); validation != nil {
		context = getSelectorOperand(validation.Fun, "isCookieValid")
	} else if receiver := findFieldName(c.caller.Recv, "*listenContext"); receiver != nil {
		context = receiver
	}
	method, ok := c.Fun.(*ast.SelectorExpr)
	if context == nil || !ok {
		return nil
	}
	c.setArgs(method.X)
	return context
}

// apply redirects c if it matches r. An unedited call would silently keep gVisor's own
// numbers, so an unrecognised form is an error.
func (r rule) apply(c call) error {
	if getCalleeName(c.CallExpr) != r.callee || r.caller != "" && r.caller != c.caller.Name.Name {
		return nil
	}
	if len(c.Args) == r.argCount {
		if receiver := r.adapt(c); receiver != nil {
			c.file.replace(c.Fun.Pos(), c.Fun.End(), types.ExprString(receiver)+"."+r.hook)
			return nil
		}
	}
	return fmt.Errorf("%s: %s is called in an unknown form", positions.Position(c.Pos()), r.callee)
}

// checkMatched is given all of package tcp, once edited, without the hooks. If a
// rule matched nothing, gVisor would silently keep its own numbers.
func checkMatched(edited []byte) error {
	for _, r := range rules {
		if !bytes.Contains(edited, []byte("."+r.hook+"(")) {
			return fmt.Errorf("%s never calls %s", tcpPackage, r.callee)
		}
	}
	return nil
}
