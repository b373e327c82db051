package gcpauth

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strconv"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/compute/metadata"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
)

// statusInText is the only trace of the status of a failed exchange or impersonation.
var statusInText = regexp.MustCompile(`status code (\d{3})\b`)

// serverCredentials finds the server's own identity. Google's metadata server gets a
// client of the SDK's, which uses no proxy; that of another cloud gets ours.
func serverCredentials(options credentials.DetectOptions) (*auth.Credentials, error) {
	ours, transport := options, &http.Transport{}
	bearer.ForServerIdentity(transport)
	ours.Client = &http.Client{Transport: transport, Timeout: bearer.FetchTimeout}
	found, err := credentials.DetectDefault(&ours)
	if err != nil {
		return nil, err
	}
	var document struct {
		Source struct{ Certificate *struct{} } `json:"credential_source"`
	}
	if json.Unmarshal(found.JSON(), &document) == nil && document.Source.Certificate != nil {
		return credentials.DetectDefault(&options) // only the SDK's own client presents the certificate
	}
	return found, nil
}

// classify tells a refused login from an outage of whatever issues the token.
func classify(err error) error {
	if failed, ok := errors.AsType[*auth.Error](err); ok && failed.Response != nil {
		return bearer.Classify(failed.Response, err)
	}
	var reply http.Response
	if failed, ok := errors.AsType[*metadata.Error](err); ok {
		reply.StatusCode = failed.Code
	} else if _, ok := errors.AsType[metadata.NotDefinedError](err); ok { // the pod has no service account
		reply.StatusCode = http.StatusForbidden
	} else if match := statusInText.FindStringSubmatch(err.Error()); match != nil {
		reply.StatusCode, _ = strconv.Atoi(match[1])
	}
	return bearer.Classify(&reply, err)
}
