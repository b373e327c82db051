package servicebus

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// throttleWait is the pause that Service Bus asks for with error 50009.
const throttleWait = 2 * time.Second

var (
	errMissing = errors.New("does not exist")

	// trackingID starts the part of a message that differs at each request.
	trackingID = regexp.MustCompile(`(?s)\s*(Reference|TrackingId):.*`)
	// quoted parts hold users' names, such as a queue called expired-orders.
	quoted     = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	throttling = regexp.MustCompile(`(?i)code ?[:=] ?50009|being throttled`)
	// Service Bus also answers 401 when a good login lacks a right on one entity.
	badLogin = regexp.MustCompile(`(?i)invalid ?signature|token signature|expired|invalid ?token|token is invalid|malformed|issuer`)
)

// replyError describes a failed reply. keyFits is false for a request outside
// the entity that the key was made for, which fails just as a wrong key does.
func replyError(reply *http.Response, body []byte, keyFits bool) error {
	var failure struct{ Detail string }
	_ = decodeXML(body, &failure) // a gateway's page has no detail
	detail := trackingID.ReplaceAllString(failure.Detail, "")
	err := fmt.Errorf("HTTP %d from Service Bus: %.300q", reply.StatusCode, detail)
	switch code := reply.StatusCode; {
	case code == http.StatusNotFound:
		return errMissing
	case code == http.StatusUnauthorized && !keyFits:
		return fmt.Errorf("%w; the connection string's EntityPath names another entity", err)
	case code == http.StatusUnauthorized && badLogin.MatchString(quoted.ReplaceAllString(detail, "")):
		return fmt.Errorf("%w: %w", scalers.ErrLogin, err)
	case code == http.StatusUnauthorized:
		return err
	case code == http.StatusTooManyRequests, throttling.MatchString(detail):
		return &scalers.ThrottledError{RetryAfter: max(scalers.RetryAfter(reply.Header), throttleWait), Err: err}
	}
	return err
}
