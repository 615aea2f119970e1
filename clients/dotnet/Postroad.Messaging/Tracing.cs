using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>Makes <c>Activity.Current</c> the parent of a message's spans.</summary>
    internal static class Tracing
    {
        private const int LongestState = 512;
#if NETFRAMEWORK
        // There it comes in a package, which a program that traces has and this library has not.
        private static readonly System.Type Activity = System.Type.GetType("System.Diagnostics.Activity, System.Diagnostics.DiagnosticSource");
#endif

        internal static Fields AddTo(Fields draft)
        {
#if NETFRAMEWORK
            var activity = Activity?.GetProperty("Current")?.GetValue(null);
            System.Func<string, string> read = name => activity == null ? null : Activity.GetProperty(name)?.GetValue(activity)?.ToString();
            var parent = read("IdFormat") == "W3C" ? read("Id") : null;
            var state = read("TraceStateString");
#else
            var activity = System.Diagnostics.Activity.Current;
            var parent = activity?.IdFormat == System.Diagnostics.ActivityIdFormat.W3C ? activity.Id : null;
            var state = activity?.TraceStateString;
#endif
            var fits = state != null && System.Text.Encoding.UTF8.GetByteCount(state) <= LongestState;
            return parent == null ? draft : draft.With("traceparent", parent).With("tracestate", fits ? state : null);
        }
    }
}
