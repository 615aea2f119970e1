using System;
using System.Collections.Generic;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>Something amiss in an operation that succeeded.</summary>
    public sealed class WarningEventArgs : EventArgs
    {
        internal WarningEventArgs(Json warning)
        {
            Code = warning["warning"].Text;
            Message = warning["message"].Text;
            Hints = warning["hints"].Items.ConvertAll(hint => hint["action"].Text);
        }

        /// <summary>For programs, such as <c>transaction_mismatch</c>.</summary>
        public string Code { get; }
        /// <summary>The cause and the way out, for people.</summary>
        public string Message { get; }
        /// <inheritdoc cref="MessageQueueException.Hints"/>
        public IReadOnlyList<string> Hints { get; }
    }
}
