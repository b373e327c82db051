package sqs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/awsauth"
)

// loginCodes refuse the credentials themselves. AccessDenied is not among them,
// since it concerns one queue.
var loginCodes = []string{
	"ExpiredToken", "ExpiredTokenException", "IncompleteSignature", "InvalidAccessKeyId", "InvalidClientTokenId",
	"InvalidSignatureException", "SignatureDoesNotMatch", "UnrecognizedClientException",
}

type client struct {
	api  *awssqs.Client
	http *http.Client
}

func (c *client) Read(ctx context.Context, source scalers.Source) (scalers.Sample, error) {
	q := source.(queue)
	reply, err := c.api.GetQueueAttributes(ctx, &awssqs.GetQueueAttributesInput{
		QueueUrl:       &q.url,
		AttributeNames: []types.QueueAttributeName{visible, notVisible, delayed},
	})
	if err != nil {
		return scalers.Sample{}, explain(q, err)
	}
	return q.sample(reply.Attributes)
}

func (c *client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}

func explain(q queue, err error) error {
	if _, missing := errors.AsType[*types.QueueDoesNotExist](err); missing {
		return fmt.Errorf("%s does not exist, or the login may not see it", q)
	}
	failed, isAPI := errors.AsType[smithy.APIError](err)
	_, marked := errors.AsType[*scalers.ThrottledError](err)
	switch {
	case marked, errors.Is(err, scalers.ErrLogin): // by the token service
		return err
	case throttled(err):
		wait := &scalers.ThrottledError{Err: err}
		if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
			wait.RetryAfter = scalers.RetryAfter(reply.Response.Header)
		}
		return wait
	case isAPI && slices.Contains(loginCodes, failed.ErrorCode()):
		// The message can quote the signed request, session token included.
		return fmt.Errorf("%w: SQS answered %s", scalers.ErrLogin, failed.ErrorCode())
	}
	return err
}

func throttled(err error) bool {
	_, typed := errors.AsType[*types.RequestThrottled](err)
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return typed || awsauth.Throttled(err) || ok && reply.HTTPStatusCode() == http.StatusTooManyRequests
}
