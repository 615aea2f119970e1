using System.Linq;
using System.Text;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>Makes <c>Activity.Current</c> the parent of a message's spans.</summary>
    internal static class Tracing
    {
        private const int LongestState = 512;
        private const int LongMember = 128;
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
            return parent == null ? draft : draft.With("traceparent", parent).With("tracestate", state == null ? null : Fitting(state));
        }

        /// <summary>As the W3C asks, whole members are left out: long ones first, and then those at the end.</summary>
        private static string Fitting(string state)
        {
            var members = state.Split(',').ToList();
            while (Encoding.UTF8.GetByteCount(string.Join(",", members)) > LongestState)
            {
                var lastLong = members.FindLastIndex(member => member.Length > LongMember);
                members.RemoveAt(lastLong < 0 ? members.Count - 1 : lastLong);
            }
            return string.Join(",", members);
        }
    }
}
