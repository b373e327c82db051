package awsauth

import (
	"errors"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

// Throttled reports whether err is an AWS service's request for fewer calls.
func Throttled(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
}

// classify tells a refused login from an outage of the token service.
func classify(err error) error {
	if Throttled(err) {
		return &scalers.ThrottledError{Err: err}
	}
	if failed, ok := errors.AsType[smithy.APIError](err); ok && outage(failed) {
		return err
	}
	if failed, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return bearer.Classify(failed.Response.Response, err)
	}
	if agent, ok := errors.AsType[agentError](err); ok {
		return bearer.Classify(&http.Response{StatusCode: agent.HTTPStatusCode()}, err)
	}
	return err
}

// An agentError is a failed reply of the agent behind EKS Pod Identity.
type agentError interface {
	error
	HTTPStatusCode() int
}

// outage reports whether a reply with status 400 leaves open if the login is good.
func outage(failed smithy.APIError) bool {
	switch strings.TrimSuffix(failed.ErrorCode(), "Exception") {
	case "IDPCommunicationError", "RequestTimeout":
		return true
	case "InvalidIdentityToken": // also when STS could not fetch the issuer's keys
		return strings.Contains(failed.ErrorMessage(), "retrieve verification key")
	}
	return false
}
