package nivis

import (
	"fmt"
	"time"
)

// The codes of the errors that the client makes itself. A server uses these too, and others.
const (
	CodeInvalidInput = "invalid_input"
	CodeClosed       = "closed"
	CodeUnavailable  = "unavailable"
)

// Error is the type of every error that this package returns.
type Error struct {
	// Code is for programs. If a server refused the request, it is that server's code.
	Code string `json:"code"`
	// Detail is for people.
	Detail string `json:"detail"`

	cause error
}

func (e *Error) Error() string { return e.Detail }

// Unwrap returns what kept the client from an answer, such as the error of a cancelled context.
func (e *Error) Unwrap() error { return e.cause }

func invalid(format string, args ...any) *Error {
	return &Error{Code: CodeInvalidInput, Detail: fmt.Sprintf(format, args...)}
}

func closed() *Error {
	return &Error{Code: CodeClosed, Detail: "this client was closed; connect again"}
}

func cancelled(cause error) *Error {
	return &Error{Code: CodeUnavailable, Detail: "the caller stopped waiting for an ID: " + cause.Error(), cause: cause}
}

func timedOut(name string, timeout time.Duration, cause error) *Error {
	detail := fmt.Sprintf("got no ID of %q within %v: %v", name, timeout, cause)
	return &Error{Code: CodeUnavailable, Detail: detail, cause: cause}
}
