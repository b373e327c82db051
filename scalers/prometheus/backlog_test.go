package prometheus

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backlog-scaler/backlog-scaler/scalers/kit/promql"
)

func with(field, body string) string { return strings.Replace(body, "{", "{"+field+",", 1) }

func TestReplies(t *testing.T) {
	for _, c := range []struct {
		body  string
		value float64
		// failure is the error by default. With null, ignoreNullValues makes it 0.
		failure string
		null    bool
	}{
		{body: vector(`"2.5"`), value: 2.5},
		{body: success("scalar", `[1.5,"7"]`), value: 7},
		{body: with(`"infos":["PromQL info: not a counter"]`, vector(`"3"`)), value: 3},
		{body: with(`"warnings":["PromQL info: not a counter"]`, vector(`"3"`)), value: 3},
		{body: success("vector", `[]`), failure: "no series", null: true},
		{body: vector(`"NaN"`), failure: "NaN", null: true},
		{body: vector(`"-Inf"`), failure: "-Inf", null: true},
		{body: vector(`"+Inf"`), failure: "+Inf"},
		{body: vector(`"-5"`), failure: "-5"},
		{body: vector(`7`), failure: "malformed"},
		{body: vector(`null`), failure: "malformed"},
		{body: success("vector", `[{"metric":{}}]`), failure: "malformed"},
		{body: success("vector", `[{"value":[1,"1"]},{"value":[1,"2"]}]`), failure: "2 series"},
		{body: success("vector", `[{"histogram":[1,{}]}]`), failure: "histogram"},
		{body: success("matrix", `[{"values":[[1,"1"]]}]`), failure: "a range"},
		{body: success("matrix", `[]`), failure: "a range"},
		{body: success("string", `[1,"7"]`), failure: "string"},
		{body: `{"status":"error","error":"too many samples"}`, failure: "too many samples"},
		{body: `{"status":"success","data":{"resultType":"vector"}}`, failure: "malformed"},
		{body: `{}`, failure: "failed"},
		{body: with(`"warnings":["store unreachable"]`, success("vector", `[]`)), failure: "store unreachable"},
		{body: with(`"isPartial":true`, vector(`"3"`)), failure: "partial"},
	} {
		var r promql.Reply
		require.NoError(t, json.Unmarshal([]byte(c.body), &r))
		for _, ignoreNull := range []bool{false, true} {
			sample, err := sampleOf(r, tolerance{null: ignoreNull})
			if c.failure == "" || (c.null && ignoreNull) {
				require.NoError(t, err, c.body)
				assert.InDelta(t, c.value, sample.Backlog(), 0, c.body)
			} else {
				assert.ErrorContains(t, err, c.failure, c.body)
			}
		}
	}
}

func TestIgnoreWarningsKeepsTheWarningAsANote(t *testing.T) {
	for field, note := range map[string]string{`"warnings":["store unreachable"]`: "store unreachable", `"isPartial":true`: "partial"} {
		var full, empty promql.Reply
		require.NoError(t, json.Unmarshal([]byte(with(field, vector(`"3"`))), &full))
		sample, err := sampleOf(full, tolerance{warnings: true})
		require.NoError(t, err)
		assert.InDelta(t, 3, sample.Waiting, 0)
		assert.Contains(t, strings.Join(sample.Notes, " "), note)

		require.NoError(t, json.Unmarshal([]byte(with(field, success("vector", "[]"))), &empty))
		_, err = sampleOf(empty, tolerance{warnings: true})
		require.ErrorContains(t, err, "no series")
	}
}

func FuzzReply(f *testing.F) {
	f.Add(vector(`"2.5"`))
	f.Add(success("scalar", `[1,"NaN"]`))
	f.Fuzz(func(t *testing.T, body string) {
		var r promql.Reply
		if json.Unmarshal([]byte(body), &r) != nil {
			return
		}
		sample, _ := sampleOf(r, tolerance{null: true, warnings: true})
		assert.True(t, sample.Waiting >= 0 && !math.IsInf(sample.Waiting, 0))
	})
}
