using System;
using System.Globalization;
using System.Net.Http;
using System.Text;

namespace Postroad.Messaging.Http
{
    /// <summary>One call of the HTTP API.</summary>
    internal sealed class Request
    {
        private readonly string method;
        private string target;

        internal Request(string method, string path)
        {
            this.method = method;
            target = "v1/" + path;
            IsRepeatable = method == "GET";
        }

        /// <summary>Whether it does no harm to send it again when its answer is lost.</summary>
        internal bool IsRepeatable { get; set; }
        internal string Body { get; set; } = "";
        internal string IdempotencyKey { get; set; } = "";
        /// <summary>How long the computer is asked to wait before it answers.</summary>
        internal TimeSpan Wait { get; set; }

        internal static string QueuePath(string queue) => "queues/" + Uri.EscapeDataString(queue);

        internal Request With(string parameter, object value)
        {
            var text = string.Format(CultureInfo.InvariantCulture, "{0}", value);
            target += (target.IndexOf('?') < 0 ? "?" : "&") + parameter + "=" + Uri.EscapeDataString(text);
            return this;
        }

        internal HttpRequestMessage ToMessage(Uri address, string token)
        {
            var message = new HttpRequestMessage(new HttpMethod(method), new Uri(address, target));
            message.Headers.Add("Authorization", "Bearer " + token);
            message.Headers.ExpectContinue = false;
            if (IdempotencyKey.Length > 0)
            {
                message.Headers.Add("Idempotency-Key", IdempotencyKey);
            }
            if (Body.Length > 0)
            {
                message.Content = new StringContent(Body, Encoding.UTF8, "application/json");
            }
            return message;
        }
    }
}
