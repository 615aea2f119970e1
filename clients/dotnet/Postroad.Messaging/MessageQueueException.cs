using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.IO;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Runtime.InteropServices;

namespace Postroad.Messaging
{
    /// <summary>A refusal or failure, with the code that MSMQ gives for the same cause.</summary>
    public class MessageQueueException : ExternalException
    {
        internal MessageQueueException(MessageQueueErrorCode code, string error, string message, [AllowNull] Exception cause = null)
            : base(message, cause)
        {
            HResult = (int)code;
            Error = error;
        }

        public MessageQueueErrorCode MessageQueueErrorCode => (MessageQueueErrorCode)HResult;

        /// <summary>
        /// Postroad's own, finer code, such as <c>queue_quota_exceeded</c>. Only after
        /// <c>outcome_unknown</c> may the operation have been done.
        /// </summary>
        public string Error { get; }

        /// <summary>The ways out, for programs, such as <c>create_queue</c>. Often there is none.</summary>
        public IReadOnlyList<string> Hints { get; internal set; } = Array.Empty<string>();

        /// <summary>Whether this attempt, or an earlier one, may have taken effect unseen.</summary>
        internal bool FollowsLostAnswer { get; set; }

        internal bool MayPass => Error == Errors.OutcomeUnknown || Error == Errors.ServiceUnavailable || Error == Errors.NoQuorum || Error == "busy";
    }

    internal static class Errors
    {
        internal const string InvalidHandle = "invalid_handle";
        internal const string NoQuorum = "no_quorum";
        internal const string OutcomeUnknown = "outcome_unknown";
        internal const string ServiceUnavailable = "service_unavailable";

        /// <summary>Whether this is how an HTTP call fails when no answer comes.</summary>
        internal static bool IsOfTheLine(Exception failure) =>
            failure is HttpRequestException || failure is IOException || failure is WebException
            || failure is SocketException || failure is OperationCanceledException || failure is ObjectDisposedException;
    }
}
